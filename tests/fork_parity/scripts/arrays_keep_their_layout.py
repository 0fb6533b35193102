"""Arrays keep their aliasing, strides and flags, and a worker's writes last only for that worker."""

import numpy as np
from _workers import show

signal = np.arange(300_000, dtype=np.float32)
frames = np.lib.stride_tricks.sliding_window_view(signal, 4)[::2]
backwards = signal[::-1]
table = np.zeros(3, dtype=[("id", ">i4"), ("box", "f8", 2)])
column = table["id"]
frozen = np.asfortranarray(np.arange(6).reshape(2, 3))
frozen.flags.writeable = False
masked = np.ma.masked_less([1, 5, 2], 2)
shared = [1]
ragged = np.array([shared, shared, None], dtype=object)


def layout():
    signal[2] += 100
    column[1] += 7
    ragged[0].append(2)
    return [
        (frames[1].tolist(), backwards[-3].item(), frames.strides, frames.flags.writeable),
        (table["id"].tolist(), table.dtype["id"].byteorder),
        (frozen.flags.f_contiguous, frozen.flags.writeable),
        (masked.sum().item(), list(shared), len(ragged[1])),
    ]


for _ in range(2):
    show(layout, 2)
    signal[3] = -1
    masked[1] = np.ma.masked
