"""The constructor opens archives, a database and a memory map."""

import mmap
import sqlite3
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader

Path("größe.txt").write_bytes(b"zero\none\ntwo\n")
with zipfile.ZipFile("all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.write("größe.txt")
with tarfile.open("all.tar", "w") as archive:
    archive.add("größe.txt", "words")
np.save("rows.npy", np.arange(6).reshape(3, 2))
database = sqlite3.connect("index.db")
database.executescript("create table words (text); insert into words values ('a'), ('B'), ('c');")
database.row_factory = sqlite3.Row


class Words:
    def __init__(self):
        self.text = open("größe.txt", "rb")
        self.mapped = mmap.mmap(self.text.fileno(), 0, access=mmap.ACCESS_READ)
        self.zip, self.tar = zipfile.ZipFile("all.zip"), tarfile.open("all.tar")
        self.rows = np.load("rows.npy", mmap_mode="r")[1:]
        self.log = open("reads.log", "a", buffering=1)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        self.text.seek(5 * index)
        self.log.write(f"{index}\n")
        row = database.execute("select text from words limit 1 offset ?", [index]).fetchone()
        packed = self.zip.read("größe.txt")[index], self.tar.extractfile("words").read()[index]
        return self.text.readline(), self.mapped[index : index + 2], packed, self.rows[index].tolist(), row["text"]


words = Words()
for _ in range(2):
    print(*DataLoader(words, batch_size=2, num_workers=1, collate_fn=list))
print(Path("reads.log").read_text().split())
