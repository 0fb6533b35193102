"""Samples use native objects that do not pickle, and a generator that has started. It may warn."""

import hashlib
import re
import struct
import zlib

from _workers import show

salted = hashlib.sha256(b"salt")
header = struct.Struct("<hh")
match = re.match(r"(\w+)-(\d+)", "run-17")
view = memoryview(b"abcdef")[2:]
inflater = zlib.decompressobj()
tickets = (number * 2 for number in range(99))
next(tickets)


def copies():
    digest = salted.copy()
    digest.update(b"sample")
    inflated = inflater.copy().decompress(zlib.compress(b"text"))
    return digest.hexdigest()[:8], header.unpack(view), match[2], inflated


def goes_on():
    return next(tickets)


for _ in range(2):
    show(copies, 2, 2)
    salted.update(b"more")
show(goes_on, 2)
