"""What differs between a worker and a fork for a reason, and cannot change a sample."""

import re

_PATHS = {
    "Each process has its own interpreter, streams, threads and importers.": [
        r"(sys|threading|_thread|multiprocessing|importlib|_frozen_importlib\w*|signal|faulthandler|site|runpy)\b.*",
        r".*\.(__loader__|__spec__|__builtins__|__cached__|__warningregistry__)",
    ],
    "Python fills these in when they are first used.": [
        r".*\.(__slotnames__|__annotations__|_abc_impl)",
    ],
}
_PATTERN = re.compile("|".join(path for paths in _PATHS.values() for path in paths))


def is_expected(path, ours, forked):
    """`ours` and `forked` are the labels of the two values."""
    return "spawnloader's" in (ours, forked) or bool(_PATTERN.fullmatch(path))
