"""CuPy's pools as backends. Importing this imports CuPy."""

import bisect
import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import cupy

from inspector import _native

# The real class, also when a watch has put its own in `cupy.cuda`.
MemoryPool: Any = cupy.cuda.memory.MemoryPool
# One for all pools, and re-entrant: a pool that runs out collects garbage, which frees into any.
LOCK = threading.RLock()


class _Growth(cupy.cuda.MemoryHook):  # type: ignore[misc]
    """Hears of the block that a pool takes from the device for one request."""

    def __init__(self) -> None:
        self.name = f"allocscope {id(self)}"
        self.blocks: dict[int, int] = {}

    def alloc_postprocess(self, *, mem_ptr: int, mem_size: int, **_: int) -> None:
        if mem_ptr:
            self.blocks[mem_ptr] = mem_size


class Source:
    """What the native `cupy` backend calls: one pool on one device. It keeps the reserved bytes.

    CuPy reports the blocks that a pool takes, but not those that it gives back. So the total is
    always the pool's own `total_bytes()`, and which segments went is inferred.
    """

    books: _native.PoolBooks  # set by the backend

    def __init__(self) -> None:
        self.live: dict[int, object] = {}
        self._segments: dict[int, int] = {}
        self._placed = 0
        self._unplaced = 0

    def take(self, size: int) -> int:
        raise NotImplementedError

    def give(self, address: int) -> None:
        self.live.pop(address, None)

    def trim(self) -> None:
        """Gives back the pool's cache, if that is ours to do."""

    def release(self) -> None:
        self.settle(0)

    def malloc(self, pool: Any, size: int) -> Any:
        growth, grown = _Growth(), 0
        try:
            with growth:
                pointer = pool.malloc(size)
            grown = growth.blocks.get(pointer.ptr, 0)
        finally:
            self.settle(pool.total_bytes() - grown)  # it may have emptied its cache on the way
        if grown:
            self._drop(pointer.ptr)  # a segment that we took to be still there
            self._segments[pointer.ptr] = grown
            self._placed += grown
            self.books.reserve(pointer.ptr, grown)
        return pointer

    def settle(self, total: int) -> None:
        """Makes the reserved bytes equal the pool's total."""
        with LOCK:
            if total < self._placed + self._unplaced:
                self.drop_idle_segments()
            if total < self._placed:
                for base in list(self._segments):
                    self._drop(base)
            change = total - self._placed - self._unplaced
            self._unplaced += change
            if change:
                (self.books.reserve if change > 0 else self.books.unreserve)(0, abs(change))

    def drop_idle_segments(self) -> None:
        used = sorted(self.live.copy())
        for base, size in self._segments.copy().items():
            if bisect.bisect_left(used, base) == bisect.bisect_left(used, base + size):
                self._drop(base)

    def _drop(self, base: int) -> None:
        if size := self._segments.pop(base, 0):
            self._placed -= size
            self.books.unreserve(base, size)


class PrivatePool(Source):
    """A pool that only its owner uses. The backend waits for the device before each `give`."""

    def __init__(self, device: int) -> None:
        super().__init__()
        self._device = device
        self.pool = MemoryPool()

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        # CuPy caches by the current stream. With one for all, any block can serve any request.
        with LOCK, cupy.cuda.Device(self._device), cupy.cuda.Stream.null:
            yield

    def take(self, size: int) -> int:
        with self._current():
            pointer = self.malloc(self.pool, size)
            self.live[pointer.ptr] = pointer
            return int(pointer.ptr)

    def trim(self) -> None:
        with self._current():
            self.pool.free_all_blocks()
            self.settle(self.pool.total_bytes())

    def release(self) -> None:
        self.trim()
        super().release()
