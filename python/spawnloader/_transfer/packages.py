"""The lists of packages. Each permits a shortcut: a package that is on none takes the slower way, and is checked."""

import functools
import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from spawnloader._core.introspection import attributes_of

# The state of these modules belongs to one process: its threads, devices, compilers and tools. It never travels.
_PROCESS_BOUND = frozenset(
    """
    _frozen_importlib _frozen_importlib_external _thread _warnings _weakrefset asyncio atexit concurrent ctypes _ctypes
    encodings faulthandler gc importlib logging multiprocessing pkgutil runpy selectors signal site sys threading
    tracemalloc typing typing_extensions weakref zipimport

    IPython _distutils_hack _pytest _virtualenv comm coverage hypothesis ipykernel jupyter_client pkg_resources pluggy
    pytest pytest_timeout setuptools sitecustomize tornado traitlets zmq

    cloudpickle cuda dill llvmlite loguru numba psutil pynvml sympy tensorboard tqdm triton wandb

    functorch torchgen torch._classes torch._compile torch._decomp torch._dispatch torch._dynamo torch._export
    torch._functorch torch._guards torch._higher_order_ops torch._inductor torch._library torch._logging
    torch._meta_registrations torch._native torch._ops torch._prims torch._refs torch._sources torch._subclasses
    torch._jit_internal torch.accelerator torch.ao torch.autograd.profiler torch.compiler torch.cuda torch.distributed
    torch.export torch.fx torch.jit torch.library torch.mps torch.mtia torch.multiprocessing torch.onnx torch.ops
    torch.classes torch.profiler torch.testing torch.utils._device torch.utils._python_dispatch torch.utils._sympy
    torch.utils.checkpoint torch.utils.data._utils.signal_handling torch.utils.tensorboard torch.xpu
    """.split()  # noqa: SIM905
)
STANDARD_AND_PROCESS_BOUND = sorted(name for name in _PROCESS_BOUND & sys.stdlib_module_names if name[0] != "_")
# Cython, pybind11 and SWIG keep what their modules share in one that they make by hand.
_RUNTIMES = ("_cython_", "cython_runtime", "pybind11_builtins", "swig_runtime")
# The debugger of VS Code and PyCharm is many modules at the top level, which differ between its versions.
_DEBUGGER = re.compile(r"debugpy|pydevconsole|_?pydevd?(_.*)?")
# Single globals that belong to one process. `state/settings.py` carries those that matter.
PROCESS_BOUND_GLOBALS = {
    "inspect": ("modulesbyfile", "_filesbymodname"),
    "lightning_utilities.core.rank_zero": ("rank_zero_deprecation_category",),
    "nt": ("environ",),
    "numpy.random.mtrand": ("_rand",),
    "os": ("environ", "environb"),
    "posix": ("environ",),
    "random": ("_inst",),
    "re": ("_cache", "_cache2"),
    "subprocess": ("_active",),
    "tempfile": ("_name_sequence",),
    "torch": ("default_generator", "_GLOBAL_DEVICE_CONTEXT"),
    "torch.utils.data._utils.worker": ("_worker_info",),
    "warnings": ("filters", "onceregistry", "showwarning", "_showwarnmsg_impl", "_onceregistry"),
}
# These are known to pickle their types whole, to make again any cache or handle that does not travel, and to keep no
# native setting that `state/settings.py` lacks.
_KNOWN = frozenset(
    """
    PIL accelerate attr cloudpickle cv2 datasets dateutil fsspec h5py huggingface_hub lightning lightning_fabric
    matplotlib numpy omegaconf packaging pandas pyarrow pydantic pydantic_core pytorch_lightning pytz regex scipy
    sentencepiece skimage sklearn soundfile spawnloader tokenizers torch torchaudio torchmetrics torchvision
    transformers typing_extensions yaml
    """.split()  # noqa: SIM905
)
# These calls into known packages do change native state.
NATIVE_EFFECTS = frozenset(
    ["codecs.register", "codecs.register_error", "torch.set_flush_denormal", "torch.ops.load_library"]
)
# Importing one of these changes nothing that a dataset could see without using the package itself.
_WITHOUT_EFFECTS = frozenset(
    """
    IPython _pytest accelerate aim albumentations comet_ml cv2 datasets diffusers einops evaluate h5py huggingface_hub
    hydra hypothesis ignite ipykernel ipywidgets kornia librosa lightning lightning_fabric matplotlib mlflow monai
    neptune networkx numba numpy omegaconf optuna pandas peft PIL plotly psutil pytest pytorch_lightning requests rich
    scipy seaborn segmentation_models_pytorch skimage sklearn spawnloader sympy tensorboard tensorboardX timm tokenizers
    torch torchaudio torchdata torchinfo torchmetrics torchsummary torchvision tqdm transformers triton wandb yaml
    """.split()  # noqa: SIM905
)
# These look in `sys.modules` only to learn whether an object may be of some package's type.
_ASK_ONLY_FOR_TYPES = frozenset(
    "PIL matplotlib narwhals numpy pandas pyarrow scipy skimage sklearn spawnloader torch torchvision".split()  # noqa: SIM905
)
# Packages of plain Python call these through ctypes, above all on Windows. They keep none of a package's state.
_SYSTEM_LIBRARIES = frozenset(["advapi32", "kernel32", "libc", "msvcrt", "ntdll", "ole32", "shell32", "user32"])


def top(module: str) -> str:
    return module.partition(".")[0]


def is_standard(module: str) -> bool:
    return top(module) in sys.stdlib_module_names


@functools.cache
def is_debugger(module: str) -> bool:
    return _DEBUGGER.fullmatch(top(module)) is not None


@functools.cache
def is_process_bound(module: str) -> bool:
    if module.startswith(_RUNTIMES) or is_debugger(module):
        return True
    return module in _PROCESS_BOUND or ("." in module and is_process_bound(module.rpartition(".")[0]))


def is_known(module: str) -> bool:
    return top(module) in _KNOWN or is_standard(module)


def has_no_import_effect(module: str) -> bool:
    return top(module) in _WITHOUT_EFFECTS


def can_be_unloaded(module: str) -> bool:
    """Whether it belongs to a package of plain Python that may read other state when it is imported."""
    return not (is_known(module) or has_no_import_effect(module) or is_process_bound(module) or has_native_code(module))


def asks_only_for_types(module: str) -> bool:
    return top(module) in _ASK_ONLY_FOR_TYPES or is_standard(module)


def has_native_code(module: str) -> bool:
    """Whether the package has loaded an extension module, or a library of its own through ctypes or cffi."""
    return _has_native_code(top(module), len(sys.modules))


@functools.lru_cache(maxsize=256)
def _has_native_code(package: str, _loaded: int) -> bool:
    for name, module in list(sys.modules.items()):
        if top(name).lstrip("_") == package:
            namespace = attributes_of(module)
            if str(namespace.get("__file__")).endswith(tuple(EXTENSION_SUFFIXES)):
                return True
            if any(map(_is_own_library, list(namespace.values()))):
                return True
    return False


def _is_own_library(value: Any) -> bool:
    if type(value).__name__ not in ("CDLL", "WinDLL"):
        return type(value).__name__ in ("Lib", "FFILibrary")
    return str(attributes_of(value).get("_name")).lower().partition(".")[0] not in _SYSTEM_LIBRARIES
