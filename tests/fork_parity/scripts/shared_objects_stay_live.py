"""Persistent workers and the trainer talk through multiprocessing's objects."""

import ctypes
import multiprocessing

import numpy as np
from torch.utils.data import DataLoader


class Curriculum:
    def __init__(self):
        self.level, self.reads = multiprocessing.Value("i", 1), multiprocessing.Value("i", 0)
        self.cache = np.ctypeslib.as_array(multiprocessing.RawArray(ctypes.c_float, 4))
        self.finished, self.skipped = multiprocessing.Event(), multiprocessing.SimpleQueue()
        self.plain = 1

    def __len__(self):
        return 4

    def __getitem__(self, index):
        with self.reads.get_lock():
            self.reads.value += 1
        self.cache[index] += self.level.value
        if index == 3:
            self.skipped.put(index)
        return self.level.value, self.plain, self.finished.is_set()


data = Curriculum()
loader = DataLoader(data, batch_size=2, num_workers=2, collate_fn=list, persistent_workers=True)
for _ in range(2):
    print(list(loader), data.reads.value, data.cache.tolist(), data.skipped.get())
    data.level.value = data.plain = 5
    data.finished.set()
