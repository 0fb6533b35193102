"""Datasets and samplers for the tests of seeding, restarts and resuming."""

import random
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DistributedSampler, IterableDataset, Sampler, get_worker_info


class Noisy:
    def __init__(self, length=23, log=None):
        self.length, self.log = length, log

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if self.log:
            Path(self.log, str(index)).touch()
        return torch.tensor([index, torch.rand(()), np.random.rand(), random.random()], dtype=torch.float64)


class Counting(Noisy):
    """A map-style dataset with a state."""

    served = 0

    def __getitem__(self, index):
        self.served += 1
        return torch.tensor([index, self.served])

    def state_dict(self):
        return {"served": self.served}

    def load_state_dict(self, state):
        self.served = state["served"]


def shard():
    info = get_worker_info()
    worker = info.id if info else 0
    return range(100 * worker, 100 * worker + (7, 12, 2)[worker % 3])


class Stateless(IterableDataset):
    def __iter__(self):
        return (item + random.random() for item in shard())


class ResetsAtTheEnd(IterableDataset):
    position = epoch = 0

    def __iter__(self):
        for item in shard()[self.position :]:
            self.position += 1
            yield item + 1000 * self.epoch
        self.position = 0
        self.epoch += 1

    def state_dict(self):
        return {"position": self.position, "epoch": self.epoch}

    def load_state_dict(self, state):
        vars(self).update(state)


class StartsWhereItIsTold(IterableDataset):
    start = position = 0

    def __iter__(self):
        self.position, self.start = self.start, 0
        for item in shard()[self.position :]:
            self.position += 1
            yield item

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.start = state["position"]


class Steps:
    def __init__(self, items):
        self.items, self.position = items, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.position == len(self.items):
            raise StopIteration
        self.position += 1
        return self.items[self.position - 1]

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


class StateInTheIterator(IterableDataset):
    def __iter__(self):
        return Steps(shard())


class Rotating(Sampler):
    """It counts its epochs, which only its state can tell another process."""

    position = epoch = 0

    def __iter__(self):
        while self.position < 23:
            self.position += 1
            yield (self.position + 5 * self.epoch) % 23
        self.position = 0
        self.epoch += 1

    state_dict = ResetsAtTheEnd.state_dict
    load_state_dict = ResetsAtTheEnd.load_state_dict


class DrawsAsItGoes(Sampler):
    def __iter__(self):
        return ((random.randrange(23) + int(torch.randint(23, ()))) % 23 for _ in range(23))


def seed_everything(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def reseed_numpy(_worker_id):
    np.random.seed(torch.initial_seed() % 1000)


END = "end of an epoch"
CASES = {
    "shuffled": lambda: {"dataset": Noisy(), "shuffle": True},
    "batch seeds": lambda: {"dataset": Noisy(), "shuffle": True, "seeding": "batch", "drop_last": True},
    "generator": lambda: {
        "dataset": Noisy(),
        "shuffle": True,
        "generator": torch.Generator().manual_seed(random.getrandbits(9)),
    },
    "distributed": lambda: {"dataset": Noisy(), "sampler": DistributedSampler(range(23), 2, 1)},
    "sampler with a state": lambda: {"dataset": Noisy(), "sampler": Rotating()},
    "sampler that draws": lambda: {"dataset": Noisy(), "sampler": DrawsAsItGoes()},
    "dataset with a state": lambda: {"dataset": Counting()},
    "stateless stream": lambda: {"dataset": Stateless()},
    "stream that resets": lambda: {"dataset": ResetsAtTheEnd()},
    "stream that is told": lambda: {"dataset": StartsWhereItIsTold(), "drop_last": True},
    "stateful iterator": lambda: {"dataset": StateInTheIterator()},
}


def events(loader, first_epoch=0, last_epoch=3):
    for epoch in range(first_epoch, last_epoch):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        for batch in loader:
            torch.rand(1)
            yield batch
        yield END
