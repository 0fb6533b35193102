"""Everything that an iterator's workers need, in shared memory."""

import io
import pickle
import sys
from typing import Any, NamedTuple

from spawnloader._core import definition_ids, errors
from spawnloader._core.errors import TransferError
from spawnloader._core.messages import PayloadLocation, UserObjects
from spawnloader._transfer import live, snapshots
from spawnloader._transfer.definitions import Definitions
from spawnloader._transfer.packing import Packing
from spawnloader._transfer.setting import Modes, Surroundings
from spawnloader._transfer.sources import Source

READ_ONLY_HINT = (
    "The dataset's arrays are read-only in workers, because the commit limit has no room for each worker's private "
    "view. Copy a sample before changing it in place, lower num_workers, or enlarge the paging file."
)


class Label(NamedTuple):
    """What a host must know before it can read the pickle."""

    surroundings: Surroundings
    modes: Modes
    sources: list[Source]
    imports: list[str]
    script_identity: dict[str, Any]
    script_to_run: Source | None
    wanted: set[tuple[str, str]]
    manifest: snapshots.Manifest


def _pack(objects: UserObjects) -> Packing:
    with live.spawning():
        packing = Packing(objects, careful=False)
        try:
            packing.write()
        except MemoryError:
            raise
        except Exception:
            packing.release()
        else:
            return packing
        packing = Packing(objects, careful=True)
        try:
            packing.write()
        except RecursionError:
            raise TransferError(
                "the dataset is nested too deeply to be sent to a worker: keep long chains of objects in a list, or "
                "call sys.setrecursionlimit()"
            ) from None
        return packing


class DatasetPayload:
    """Hosts read it for as long as it is held."""

    def __init__(self, objects: UserObjects, workers: int) -> None:
        packing = _pack(objects)
        for notice in packing.notices:
            errors.warn_once(notice)
        manifest, self.snapshots = snapshots.take(packing.reducer.spans, workers)
        main = vars(sys.modules["__main__"])
        script = packing.script
        label = Label(
            Surroundings(),
            Modes(),
            [packing.catalogue.captured(name).source for name in packing.modules],
            list(packing.imports),
            {name: main[name] for name in ("__file__", "__package__") if name in main},
            Source("__main__", script.path, script.text, None, script.version) if packing.reruns_script else None,
            packing.wanted,
            manifest,
        )
        label_offset = packing.file.tell()
        pickle.dump(label, packing.file)
        self._segment = snapshots.new_segment(packing.file.tell(), "the dataset's Python objects")
        self._segment.write(0, packing.file.getbuffer())
        versions = {source.name: source.version for source in label.sources}
        self.location = PayloadLocation(self._segment.name, self._segment.size, label_offset, versions)
        self.crash_hint = READ_ONLY_HINT if manifest.read_only else ""
        self.side_table = packing.reducer.live.side_table
        self._definitions = packing.sent
        self.kept = packing.reducer.kept
        packing.release()

    def dumps_plain(self, value: Any) -> bytes:
        """For an index or a bookmark."""
        file = io.BytesIO()
        _IndexPickler(file, self._definitions).dump(value)
        return file.getvalue()


class _IndexPickler(pickle.Pickler):
    """A sampler may yield anything, even instances of the script's classes."""

    def __init__(self, file: io.BytesIO, sent: dict[int, Any]) -> None:
        super().__init__(file, 4)
        self._sent = sent
        self._definitions: Definitions | None = None

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._sent:
            return definition_ids.require, (definition_ids.number(value),)
        if (torch := sys.modules.get("torch")) and type(value) is torch.Tensor:
            from spawnloader._batch.tensors import reduce_tensor

            return reduce_tensor(value, self)
        if not callable(value) or str(getattr(value, "__module__", "")).partition(".")[0] in (
            "numpy",
            "torch",
            "builtins",
        ):
            return NotImplemented
        self._definitions = self._definitions or Definitions(only_scripts=True)
        return self._definitions.reduce(value)

    def reduce_cpu(self, tensor: Any) -> Any:
        """Leaves the tensor's storage behind, which is often the whole epoch's permutation."""
        try:
            return sys.modules["torch"].from_numpy, (tensor.numpy(force=True).copy(),)
        except TypeError:  # NumPy lacks some dtypes.
            return tensor.clone().__reduce_ex__(4)

    def reduce_cuda(self, tensor: Any, _ordinal: int) -> Any:
        return self.reduce_cpu(tensor.cpu())
