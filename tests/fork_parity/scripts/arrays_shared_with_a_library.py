"""The dataset's arrays and tensors are views of a library's, and workers write to both."""

import importlib
import sys
from pathlib import Path

from torch.utils.data import DataLoader

Path("site-packages").mkdir()
Path("site-packages/table_library.py").write_text(
    "import numpy, torch\ntable = numpy.arange(8)\ntail = table[6:]\nweights = torch.zeros(4)\n"
)
sys.path.append(str(Path("site-packages").resolve()))
importlib.invalidate_caches()
library = importlib.import_module("table_library")
head, weight = library.table[:3], library.weights[1:2]


def arrays(_):
    head[0] += 10
    library.table[1] += 20
    library.tail[0] += 30
    return head.tolist(), library.table.tolist()


def tensors(_):
    weight[0] += 1
    return library.weights.tolist()


for collate in (arrays, tensors):
    loader = DataLoader(range(2), num_workers=1, collate_fn=collate)
    print(*loader, *loader, sep="\n")
print(library.table, library.weights.resize_(5)[:4])
