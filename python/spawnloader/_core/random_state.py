"""Seeds, saves and restores the global generators of torch, NumPy and `random`. A host imports neither for that."""

import array
import base64
import contextlib
import importlib
import json
import random
import sys
from collections.abc import Iterator
from typing import Any, cast

from spawnloader._core import pools

batch_seed: int | None = None  # The latest argument of `seed_all`.
light_generator: Any = None  # In a host with light tensors, it stands for torch's generator until torch is imported.


def draw_seed(generator: Any = None) -> int:
    """Draws a seed in the way that stock draws an iterator's base seed."""
    torch = sys.modules["torch"]
    # A script that makes CUDA the default device needs a CUDA generator in order to shuffle.
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def derive(epoch_seed: int, number: int) -> int:
    """The seed of one batch. The factor is odd, so the 32 bits that torch and NumPy use never repeat in an epoch."""
    return (epoch_seed + number * 0x9E3779B97F4A7C15) % 2**63


def _load_numpys_generator() -> None:
    """NumPy imports it at its first use, unseeded. A worker seeds it then, but nothing in the trainer would."""
    if not pools.is_host and "numpy.random" not in sys.modules:
        importlib.import_module("numpy.random")


def seed_all(seed: int) -> None:
    global batch_seed
    batch_seed = seed
    _load_numpys_generator()
    random.seed(seed)
    for name in ("numpy", "torch"):
        seed_one(name, seed)


def seed_worker(base_seed: int, worker_id: int, libraries: tuple[str, ...] = ("random", "numpy", "torch")) -> None:
    """Seeds the generators as stock does in a new worker."""
    if "random" in libraries:
        random.seed(base_seed + worker_id)
    if "numpy" in libraries:
        generators = importlib.import_module("numpy.random")
        entropy = [worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
        generators.seed(generators.SeedSequence(entropy).generate_state(4))
    if "torch" in libraries:
        sys.modules["torch"].default_generator.manual_seed(base_seed + worker_id)


def seed_one(library: str, seed: int) -> None:
    if library == "numpy" and (generators := sys.modules.get("numpy.random")):
        generators.seed((seed ^ 0x5851F42D) & 0xFFFFFFFF)  # With torch's seed, NumPy would repeat its numbers.
    if library == "torch" and (torch := sys.modules.get("torch")):
        torch.default_generator.manual_seed(seed)
    if library == "torch" and light_generator is not None:
        light_generator.manual_seed(seed)


def capture() -> dict[str, Any]:
    _load_numpys_generator()
    states: dict[str, Any] = {"random": random.getstate()}
    # Either module may be in the middle of its import.
    if hasattr(generators := sys.modules.get("numpy.random"), "get_state"):
        states["numpy"] = cast(Any, generators).get_state(legacy=False)
    torch: Any = sys.modules.get("torch")
    if hasattr(torch, "default_generator") and not getattr(torch.__spec__, "_initializing", False):
        states["torch"] = torch.default_generator.get_state()
    return states


def restore(states: dict[str, Any]) -> None:
    if "random" in states:
        random.setstate(states["random"])
    if "numpy" in states:
        importlib.import_module("numpy.random").set_state(states["numpy"])
    if "torch" in states:
        importlib.import_module("torch").default_generator.set_state(states["torch"])


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    states = capture()
    try:
        yield
    finally:
        restore(states)


# A saved state holds the generators' states as text, which neither `weights_only` nor `map_location` objects to.


def _text(data: Any) -> str:
    return base64.b64encode(data).decode()


def torch_state_to_text(state: Any) -> str:
    return _text(state.numpy())


def torch_state_from_text(text: str) -> Any:
    torch = importlib.import_module("torch")
    return torch.frombuffer(bytearray(base64.b64decode(text)), dtype=torch.uint8)


def to_text(states: dict[str, Any]) -> dict[str, str]:
    version, words, spare = states["random"]
    texts = {"random": json.dumps([version, _text(array.array("I", words)), spare])}
    if "numpy" in states:
        texts["numpy"] = json.dumps(states["numpy"], default=lambda key: {"dtype": key.dtype.str, "bytes": _text(key)})
    if "torch" in states:
        texts["torch"] = torch_state_to_text(states["torch"])
    elif light_generator is not None:
        texts["torch"] = _text(light_generator.state())
    return texts


def from_text(texts: dict[str, str]) -> dict[str, Any]:
    def revive(part: dict[str, Any]) -> Any:
        return (
            importlib.import_module("numpy").frombuffer(base64.b64decode(part["bytes"]), part["dtype"])
            if "bytes" in part
            else part
        )

    states: dict[str, Any] = {}
    if "random" in texts:
        version, words, spare = json.loads(texts["random"])
        states["random"] = version, tuple(array.array("I", base64.b64decode(words))), spare
    if "numpy" in texts:
        states["numpy"] = json.loads(texts["numpy"], object_hook=revive)
    if "torch" in texts:
        states["torch"] = torch_state_from_text(texts["torch"])
    return states
