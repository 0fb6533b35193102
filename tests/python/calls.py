"""A dataset around any function. This module imports no torch, so that light hosts can use it."""

import os


class Calls:
    def __init__(self, function, length=4, **attributes):
        self.function, self.length = function, length
        vars(self).update(attributes)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def same(value):
    return value


def pid(_index):
    return os.getpid()
