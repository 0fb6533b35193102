"""Iterable datasets split their work, hold iterators, and ask which packages are loaded."""

import itertools
import sys

from torch.utils.data import ChainDataset, DataLoader, IterableDataset, get_worker_info


def share():
    if "torch" not in sys.modules:
        return 0, 1
    info = sys.modules["torch"].utils.data.get_worker_info()
    return info.id, info.num_workers


class Lines(IterableDataset):
    def __init__(self, source):
        self.source, self.start, self.step = source, 0, 1

    def __iter__(self):
        start, step = share()
        return itertools.islice(self.source, start, 5, step)


class Ranges(IterableDataset):
    low, high = 0, 5

    def __iter__(self):
        yield from range(self.low, self.high)


def narrow(worker):
    part = get_worker_info().dataset
    part.low, part.high = (0, 2) if worker else (2, 5)


counter = itertools.count(10)
sources = [(n * n for n in range(9)), map(lambda n: -n, range(9)), zip("abcde", counter), itertools.cycle("xyz")]
chained = DataLoader(ChainDataset([Lines(sources[0]), Ranges()]), 2, num_workers=2, collate_fn=list)
for _ in range(2):
    print(*chained)
    for source in sources[1:]:
        print(*DataLoader(Lines(source), 2, num_workers=2, collate_fn=list))
    next(counter), next(sources[3])
print(*DataLoader(Ranges(), 2, num_workers=2, collate_fn=list, worker_init_fn=narrow, drop_last=True))
