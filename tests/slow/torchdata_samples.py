"""Datasets that stock spawn imports quickly. A sample shows its dataset's state, so a wrong state shows."""

from torch.utils.data import Dataset, IterableDataset, get_worker_info


def share():
    """The workers run out at different times, and the first in the middle of a batch."""
    return [range(11), range(100, 104)][get_worker_info().id]


class Plain(Dataset):
    def __init__(self, length=15):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return index


class Counted(Plain):
    reads = 0

    def __getitem__(self, index):
        self.reads += 1
        return index, self.reads

    def state_dict(self):
        return {"reads": self.reads}

    def load_state_dict(self, state):
        self.reads = state["reads"]


class Stream(IterableDataset):
    epoch = position = 0
    is_resumed = False

    def __iter__(self):
        if not self.is_resumed:
            self.epoch, self.position = self.epoch + 1, 0
        self.is_resumed = False
        return self.samples()

    def samples(self):
        for number in share()[self.position :]:
            self.position += 1
            yield number, self.epoch

    def state_dict(self):
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state):
        self.epoch, self.position, self.is_resumed = state["epoch"], state["position"], True


class Cursor:
    position = 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.position == len(share()):
            raise StopIteration
        self.position += 1
        return share()[self.position - 1]

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


class Cursors(IterableDataset):
    def __iter__(self):
        return Cursor()


class Unaware(IterableDataset):
    def __iter__(self):
        return iter(share())
