"""Takes the tensors and arrays out of a result while it is pickled."""

from typing import Any

from spawnloader import _native
from spawnloader._batch.decoder import LEAF
from spawnloader._core.pickling import same


class Leaves:
    """Each `reduce_` method returns what `reducer_override` should."""

    def __init__(self, session: _native.Session) -> None:
        self.ipc_names: dict[int, str] = {}  # They name the device blocks that this task may write.
        self._session = session
        self._sender: Any = None

    def reduce_tensor(self, tensor: Any) -> Any:
        self._session.add_tensor(tensor)
        return same, (LEAF,)

    def reduce_light_tensor(self, array: Any) -> Any:
        self._session.add_array(array)
        return same, (LEAF,)

    def reduce_cuda_tensor(self, tensor: Any, ordinal: int) -> Any:
        if self._sender is None:
            from spawnloader._cuda.batches import Sender

            self._sender = Sender(self._session)
        return self._sender.reduce(tensor, ordinal, self.ipc_names.get(ordinal))

    def reduce_array(self, array: Any) -> Any:
        if array.nbytes <= _native.LARGEST_INLINE_LEAF or array.dtype.hasobject:
            return array.__reduce__()  # Protocol 5 would keep a read-only flag that stock drops.
        order = "F" if array.flags.fnc else "C"
        self._session.add_buffer(array.ravel(order).view("u1"))
        return type(array), (array.shape, array.dtype, LEAF, 0, None, order)

    def end_task(self) -> None:
        """Waits for the task's device copies. Call it before answering."""
        if self.ipc_names:
            self.ipc_names = {}
        if self._sender is not None:
            self._sender.finish()
