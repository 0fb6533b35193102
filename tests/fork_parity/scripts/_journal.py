"""Importing this has effects on files."""

import os
import shutil
import tempfile

with open("journal.txt", "a") as journal:
    journal.write("imported\n")
os.mkdir("output")
shutil.rmtree("stale", ignore_errors=True)


class Store:
    descriptor, path = tempfile.mkstemp(dir="output")
    os.close(descriptor)

    def name(self):
        return self.path
