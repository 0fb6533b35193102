"""Decides which installed packages a host may leave unimported until its dataset uses them.

An import may be there for its effect, as a Pillow or HDF5 plugin is. So a package is deferred only if it is known to
have no such effect, or if it is small enough to read and shows none.
"""

import functools
import sys
from types import CodeType
from typing import Any

from spawnloader._core.introspection import attributes_of
from spawnloader._transfer.code import bytecode, registrations, sources

# Importing one of these changes nothing that a dataset could see without using the package itself.
_WITHOUT_EFFECTS = frozenset(
    [
        *(
            "torch",
            "torchaudio",
            "torchdata",
            "torchinfo",
            "torchmetrics",
            "torchsummary",
            "torchvision",
            "timm",
            "triton",
        ),
        *("accelerate", "datasets", "diffusers", "evaluate", "huggingface_hub", "peft", "tokenizers", "transformers"),
        *(
            "ignite",
            "kornia",
            "lightning",
            "lightning_fabric",
            "monai",
            "pytorch_lightning",
            "segmentation_models_pytorch",
        ),
        *("aim", "comet_ml", "mlflow", "neptune", "optuna", "tensorboard", "tensorboardX", "wandb", "einops", "sympy"),
        *("matplotlib", "plotly", "seaborn", "pandas", "scipy", "skimage", "sklearn", "networkx", "rich", "tqdm"),
        *("IPython", "ipykernel", "ipywidgets", "hypothesis", "pytest", "_pytest"),
    ]
)
_MOST_MODULES_READ = 40


def is_deferrable(package: str) -> bool:
    return package in _WITHOUT_EFFECTS or _shows_no_effect(package)


@functools.cache
def _shows_no_effect(package: str) -> bool:
    if package in sys.stdlib_module_names or package in sources.ALWAYS_INSTALLED:
        return False
    modules = [attributes_of(each) for name, each in list(sys.modules.items()) if name.partition(".")[0] == package]
    return 0 < len(modules) <= _MOST_MODULES_READ and all(_only_defines(each, package) for each in modules)


def _only_defines(namespace: dict[str, Any], package: str) -> bool:
    try:
        code = namespace["__spec__"].loader.get_code(namespace["__name__"])
    except (AttributeError, ImportError, KeyError, OSError):
        return False
    if not isinstance(code, CodeType):
        return False  # An extension module can do anything.
    top, whole = bytecode.of_top_level(code), bytecode.of(code)
    # A function of its own that the top level names may be called there.
    own = {each.co_name for each in code.co_consts if isinstance(each, CodeType)}
    found = whole if own & top.loaded_globals else top
    if any(chain.stored for chain in found.chains) or found.stores_items:
        return False
    if any(map(registrations.is_setter_name, found.attributes | found.loaded_globals)):
        return False
    others = {name.partition(".")[0] for name in sources.imported_names(top, namespace)} - {package, "numpy"}
    return all(name in sys.stdlib_module_names or name in _WITHOUT_EFFECTS for name in others)
