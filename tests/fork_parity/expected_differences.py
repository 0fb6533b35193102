"""What differs between a worker and a fork for a reason, and cannot change a sample."""

import re

_PATHS = {
    "Each process has its own interpreter, streams, threads and importers.": [
        r"(sys|threading|_thread|multiprocessing|importlib|_frozen_importlib\w*|signal|faulthandler|site|runpy)\b.*",
        r"(__mp_main__|_warnings|posix\.environ|logging\._startTime|tempfile\._name_sequence|weakref\.finalize)\b.*",
        r".*\.(__loader__|__spec__|__builtins__|__cached__|__warningregistry__|__path__\._last_\w+.*)",
    ],
    "These are filled in when they are first used, with the same result in any process.": [
        r".*\.(__slotnames__|__annotations__|_abc_impl|_dirty_len)",
        r"(re\._cache2?|inspect\.(modulesbyfile|_filesbymodname)|typing|encodings|cloudpickle)\b.*",
        r".*\.(pythonapi\.\w+|_cache\[\d+\])",
        r"(re|fnmatch|pathlib|urllib\.parse|PIL\.ImageMode)\.\w+ \(contents\)",
    ],
    "torch's own loader fills these in as it starts the fork.": [
        r"(platform\._\w+_cache|torch\.get_device_module).*",
        r".*\.(iinfo\._m(in|ax)_vals|signal_handling|reductions\.shared_cache)\b.*",
    ],
    "torch draws these names at its import, for sharding models.": [
        r"torch\.distributed\._composable\.contract\.\w+_KEY"
    ],
    "They describe code, or the place of a call.": [r".*\.(__doc__|__qualname__)"],
    "Devices and compilers keep tables of whatever has been imported or compiled.": [
        r"torch\.(cuda|mtia|xpu|_dynamo|_inductor|_ops|ops|_library|library|jit|_jit_internal|_sources)\b.*",
        r"(numba|llvmlite|sympy|triton)\b.*",
    ],
    "A host stacks tensors straight into shared memory.": [r".*\.default_collate_fn_map\[class torch\.Tensor\]"],
}
_PATTERN = re.compile("|".join(path for paths in _PATHS.values() for path in paths))


def is_expected(path, ours, forked):
    """`ours` and `forked` are the labels of the two values."""
    is_imported_at_first_use = ours == "nothing" and forked == f"module {path}"
    is_made_at_first_use = ours == "nothing" and forked in ("a logging.Logger", "a logging.PlaceHolder")
    is_made_at_first_use |= "nothing" in (ours, forked) and path.startswith("linecache.cache[")
    is_ours = "spawnloader's" in (ours, forked)
    return is_imported_at_first_use or is_made_at_first_use or is_ours or bool(_PATTERN.fullmatch(path))
