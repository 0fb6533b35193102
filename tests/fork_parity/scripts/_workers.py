"""Prints what functions return in workers."""

from torch.utils.data import DataLoader


class Calls:
    def __init__(self, function, count):
        self.function, self.count = function, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function()


def first(samples):
    return samples[0]


def results(function, count=1, workers=1, **options):
    return list(DataLoader(Calls(function, count), num_workers=workers, collate_fn=first, **options))


def show(function, count=1, workers=1, **options):
    print(f"{function.__name__}:", *map(repr, results(function, count, workers, **options)))
