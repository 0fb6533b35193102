"""A dataset that meets a chosen fault at a chosen stage. It imports no torch, so that its hosts start quickly."""

import faulthandler
import os
import sys
import threading
import time
from pathlib import Path


def suffer(fault, folder):
    if fault == "crash":
        faulthandler._sigsegv() if sys.platform != "win32" else faulthandler._read_null()
    elif fault == "os._exit":
        os._exit(3)
    elif fault == "sys.exit":
        sys.exit(4)
    elif fault == "exception":
        raise ArithmeticError("as planned")
    else:  # It sleeps, and may be killed from outside.
        Path(folder, f"{os.getpid()}.pid").touch()
        time.sleep(3600)


class Faulty:
    def __init__(self, stage, fault, folder):
        self.stage, self.fault, self.folder = stage, fault, folder

    def meet(self, stage):
        if stage == self.stage:
            suffer(self.fault, self.folder)

    def __setstate__(self, state):
        vars(self).update(state)
        self.meet("loading")

    def initialise(self, _worker_id):
        self.meet("init")

    def __len__(self):
        return 12

    def __getitem__(self, index):
        if index == 9:
            self.meet("sample")
            self.meet("lease")
        return index

    def collate(self, indices):
        if self.stage == "lease":  # Later tasks then come with a lease.
            import numpy

            return indices, numpy.full(20_000, indices[0])
        if 9 in indices:
            self.meet("collation")
            return indices, _Trap(self)
        return indices, None


class _Trap:
    def __init__(self, dataset):
        self.dataset = dataset

    def __reduce__(self):
        self.dataset.meet("serializing")
        if self.dataset.stage != "message":
            return int, ()
        # The fault comes once the serving thread lets go of the GIL, which is to send this. It fills the ring often.
        sys.setswitchinterval(3600)
        gate = threading.Lock()
        gate.acquire()
        threading.Thread(target=lambda: gate.acquire() and self.dataset.meet("message")).start()
        gate.release()
        return len, (bytes(200 << 20),)


if start_up := os.environ.get("FAULT_AT_START"):
    suffer(*start_up.split(",", 1))
