"""What differs between a worker and a fork for a reason, and cannot change a sample."""

import re

_PATHS = {
    "Each process has its own interpreter, streams, threads and importers.": [
        r"(sys|threading|_thread|multiprocessing|importlib|_frozen_importlib\w*|signal|faulthandler|site|runpy)\b.*",
        r"(__mp_main__|_warnings|posix\.environ|logging\._startTime|tempfile\._name_sequence)\b.*",
        r".*\.__path__\._last_\w+.*",
        r".*\.(__loader__|__spec__|__builtins__|__cached__|__warningregistry__)",
    ],
    "Python fills these in when they are first used.": [
        r".*\.(__slotnames__|__annotations__|_abc_impl)",
        r"(re\._cache2?|inspect\.(modulesbyfile|_filesbymodname))\b.*",
    ],
}
_PATTERN = re.compile("|".join(path for paths in _PATHS.values() for path in paths))


def is_expected(path, ours, forked):
    """`ours` and `forked` are the labels of the two values."""
    return "spawnloader's" in (ours, forked) or bool(_PATTERN.fullmatch(path))
