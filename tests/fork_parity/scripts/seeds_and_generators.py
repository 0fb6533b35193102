"""Global generators are seeded for each worker and epoch, and those that the script made are copied."""

import random

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

shared = np.random.default_rng(1)


class Draws(Dataset):
    own = random.Random(2)

    def __init__(self):
        self.generator = torch.Generator().manual_seed(3)
        self.draw = random.randrange
        self.legacy = np.random.randint

    def __len__(self):
        return 4

    def __getitem__(self, index):
        info = get_worker_info()
        made = int(shared.integers(99)), self.own.randrange(99), torch.randint(99, (), generator=self.generator).item()
        return index, info.id, info.seed, self.draw(99), int(self.legacy(99)), torch.randint(99, ()).item(), made


def reseed(worker):
    np.random.seed(torch.initial_seed() % 1000 + worker)
    get_worker_info().dataset.own.seed(worker)


torch.manual_seed(4)
draws = Draws()
for options in ({}, {"worker_init_fn": reseed}, {"persistent_workers": True}):
    loader = DataLoader(draws, 2, shuffle=True, num_workers=2, collate_fn=list, **options)
    for _ in range(2):
        print(*loader)
        shared.random()
print(torch.randint(99, ()).item(), draws.own.randrange(99))
