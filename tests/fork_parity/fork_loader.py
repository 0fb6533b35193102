"""As much of torch's DataLoader as generated projects use, on real forks. A test compares it with torch's own."""

import importlib
import os
import pickle
import sys
import traceback
import types

from project_kinds import LIBRARIES


class DataLoader:
    def __init__(self, dataset, batch_size, num_workers, collate_fn, worker_init_fn=None):
        self.dataset, self.batch_size, self.num_workers = dataset, batch_size, num_workers
        self.collate_fn, self.worker_init_fn = collate_fn, worker_init_fn

    def __iter__(self):
        indices = range(len(self.dataset))
        batches = [indices[start : start + self.batch_size] for start in indices[:: self.batch_size]]
        results = [self._fork(worker, batches[worker :: self.num_workers]) for worker in range(self.num_workers)]
        return (results[number % self.num_workers].pop(0) for number in range(len(batches)))

    def _fork(self, worker, batches):
        reading, writing = os.pipe()
        if pid := os.fork():
            os.close(writing)
            with open(reading, "rb") as pipe:
                answer = pipe.read()
            os.waitpid(pid, 0)
            return pickle.loads(answer)
        try:
            if self.worker_init_fn:
                self.worker_init_fn(worker)
            with open(writing, "wb") as pipe:
                pickle.dump([self.collate_fn([self.dataset[index] for index in batch]) for batch in batches], pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)


def replace_torch():
    for name in LIBRARIES:  # Once for all projects.
        importlib.import_module(name)
    for name in ("torch", "torch.utils", "torch.utils.data"):
        module = sys.modules[name] = types.ModuleType(name)
    module.DataLoader, module.Dataset = DataLoader, object
