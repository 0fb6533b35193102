"""Writes the kinds of PNG file that Pillow reads and cannot write. Their rows are noise, under every filter."""

import itertools
import random
import struct
import zlib

DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}  # By colour type.
SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def noise(chance, size, colour_type, depth, interlaced):
    (width, height), rows = size, b""
    for top, left, down, across in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        if length := (len(range(left, width, across)) * SAMPLES[colour_type] * depth + 7) // 8:
            rows += b"".join(bytes([chance.randrange(5)]) + chance.randbytes(length) for _ in range(top, height, down))
    stream, step = zlib.compress(rows), chance.choice([7, 1000, 10**6])
    chunks = [chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced))]
    chunks += [chunk(b"PLTE", chance.randbytes(3 << depth))] if colour_type == 3 else []
    chunks += [chunk(b"IDAT", stream[start : start + step]) for start in range(0, len(stream), step)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + chunk(b"IEND", b"")


def every_kind(seed=0):
    """Pairs of a name and a file."""
    chance = random.Random(seed)
    for colour_type, interlaced, size in itertools.product(DEPTHS, (0, 1), ((3, 2), (67, 49))):
        for depth in DEPTHS[colour_type]:
            yield f"{colour_type}-{depth}-{interlaced}-{size[0]}", noise(chance, size, colour_type, depth, interlaced)
