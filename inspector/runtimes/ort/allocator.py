"""ONNX Runtime's allocator and allocation objects, over an owner."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from inspector import _native
from inspector.engine.owner import Owner, allocate, create_owner, unsigned, when_collected
from inspector.engine.state import info_of, state_of
from inspector.errors import DisposedError
from inspector.trace.state import OwnerState
from inspector.trace.vocabulary import Borrower
from inspector.units import format_bytes

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True, slots=True)
class MemoryInfo:
    """Where an allocator's memory is. The types are ONNX Runtime's numbers."""

    name: str
    device_id: int
    allocator_type: int = 0  # OrtDeviceAllocator
    memory_type: int = 0  # OrtMemTypeDefault


class _Block:
    """The memory itself, shared by a handle and its views and freed when the last lets go."""

    def __init__(self, owner: Owner, size: int) -> None:
        lease = owner.begin_lease(Borrower.ALLOCATION_HANDLE, f"handle of {format_bytes(size)}")
        try:
            address = allocate(owner, size)
        except BaseException:
            owner.end_lease(lease)
            raise
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (address, False)}
        when_collected(self, functools.partial(_give_back, owner, address, lease))


def _give_back(owner: Owner, address: int, lease: int) -> None:
    owner.free(address)
    owner.end_lease(lease)


class MemoryAllocation:
    """A block from `OrtAllocator.allocate`. It keeps its allocator from being released."""

    def __init__(self, owner: Owner, size: int, info: MemoryInfo) -> None:
        self._block: _Block | None = _Block(owner, size)
        self._size, self._info, self._is_readable = int(size), info, owner.is_readable

    @property
    def size(self) -> int:
        return self._size

    @property
    def info(self) -> MemoryInfo:
        return self._info

    @property
    def is_invalid(self) -> bool:
        """True if it holds no memory: it is closed, or its size is 0."""
        return self._block is None or self._size == 0

    def view(self, dtype: "DTypeLike" = "uint8") -> "NDArray[Any]":
        """The bytes as a writable array. The memory stays, even past `close`, while one exists."""
        import numpy as np

        block = self._block
        if block is None:
            raise DisposedError("This allocation is closed.")
        if not self._is_readable:
            raise TypeError("Only memory of the host backend can be viewed as a NumPy array.")
        return (np.asarray(block) if self._size else np.empty(0, np.uint8)).view(dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> "NDArray[Any]":
        return self.view().astype(dtype or "uint8", copy=bool(copy))

    def close(self) -> None:
        self._block = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return (
            f"<MemoryAllocation of {self._size} bytes{', closed' if self._block is None else ''}>"
        )


class OrtAllocator:
    """An allocator with ONNX Runtime's interface. It may be closed before its allocations."""

    def __init__(self, backend: str = "host") -> None:
        if not isinstance(backend, str):
            raise TypeError(f'The backend is a name such as "host", not {backend!r}.')
        self._owner = create_owner("OrtAllocator", backend, runtime="onnxruntime")
        _, _, device = info_of(self._owner).space.partition(":")
        self._info = MemoryInfo("Cuda" if device else "Cpu", int(device or 0))
        self._dispose = when_collected(self, self._owner.dispose)
        self._is_closed = False

    @property
    def info(self) -> MemoryInfo:
        return self._info

    def allocate(self, size: int) -> MemoryAllocation:
        """Raises AllocationError, a MemoryError, if the request is refused."""
        self._check_open()
        return MemoryAllocation(self._owner, unsigned("size", size), self._info)

    def capsule(self) -> object:
        """A PyCapsule named "OrtAllocator", of a struct that is valid until the process ends."""
        self._check_open()
        # Its taker may drop the capsule and keep the pointer, so only `close` disposes from now on.
        self._dispose.detach()
        return _native.ort_capsule(self._owner)

    def get_runtime_snapshot(self) -> OwnerState:
        return state_of(self._owner)

    def close(self) -> None:
        """Refuses further requests. Release waits for the last allocation."""
        self._is_closed = True
        self._owner.dispose()

    def _check_open(self) -> None:
        if self._is_closed:
            raise DisposedError("This allocator is closed.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
