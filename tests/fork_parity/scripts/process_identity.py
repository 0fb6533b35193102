"""Code asks which process it is in, and takes seeds and file names from the answer."""

import multiprocessing
import multiprocessing.util
import os
import random
import threading

from _workers import results, show


class Connection:
    def __init__(self):
        self.owner, self.state = os.getpid(), "the trainer's"
        multiprocessing.util.register_after_fork(self, Connection.reset)

    def reset(self):
        self.state = "reset"


def identity():
    process, parent = multiprocessing.current_process(), multiprocessing.parent_process()
    return [
        process.name != "MainProcess",
        process.daemon,
        process.pid == os.getpid() != connection.owner,
        parent.pid == connection.owner,
        parent.is_alive(),
        len(process._identity),
        threading.current_thread() is threading.main_thread(),
        connection.state,
    ]


def noise():
    return random.Random(os.getpid()).random()


connection = Connection()
show(identity)
print("different draws:", len({draw for _ in range(3) for draw in results(noise, 2, 2)}))
