"""The dataset calls methods of an object that also owns a thread, a pool, open files and the loader itself."""

import concurrent.futures
import queue
import threading

from torch.utils.data import DataLoader, Subset


class Mapped:
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return self.function(index)


class Experiment:
    def __init__(self):
        self.epoch, self.messages, self.report = 0, queue.Queue(), open("report.txt", "w")
        self.thread = threading.Thread(target=self.messages.get, daemon=True)
        self.thread.start()
        self.pool = concurrent.futures.ThreadPoolExecutor(1)
        self.saved = self.pool.submit(int)
        self.training = DataLoader(Mapped(self.augment), 2, num_workers=2, collate_fn=self.collate)
        self.validation = DataLoader(Subset(self.training.dataset, [5, 4]), 2, num_workers=1, collate_fn=self.collate)

    def augment(self, index):
        return index + 100 * self.epoch

    def collate(self, samples):
        return sum(samples), len(self.training)

    def run(self):
        for _ in range(2):
            self.batches = iter(self.training)
            for batch in self.batches:
                self.epoch += 1
                print(batch, *self.validation)
        self.messages.put(None)
        self.thread.join()
        self.pool.shutdown()
        self.report.close()


Experiment().run()
