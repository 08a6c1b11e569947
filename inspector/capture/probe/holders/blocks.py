"""The live blocks of this process, by address. No address leaves the process."""

import ctypes
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from inspector.engine.library import function

_SPARE_ROWS = 1024  # other threads may allocate between counting and copying


@function("owner_blocks")
def _owner_blocks(rows: "ctypes.Array[ctypes.c_int64] | None", capacity: int) -> int: ...


@function("heap_blocks")
def _heap_blocks(rows: "ctypes.Array[ctypes.c_int64] | None", capacity: int) -> int: ...


class Blocks:
    """Rows that start with an address and a size. Each block is given out once."""

    def __init__(self, fill: Callable[[Any, int], int], width: int) -> None:
        capacity = fill(None, 0) + _SPARE_ROWS
        buffer = (ctypes.c_int64 * (capacity * width))()
        count = min(fill(buffer, capacity), capacity)
        self._rows = memoryview(buffer).cast("B").cast("q")[: count * width]
        self._width, self._is_taken = width, bytearray(count)
        self._starts = self._rows[::width]  # the library sorts them

    def find(self, address: int) -> int:
        """The number of the block that has this address inside it, or -1."""
        number = bisect_right(self._starts, address) - 1
        if number >= 0 and address - self._starts[number] < self._rows[number * self._width + 1]:
            return number
        return -1

    def take(self, number: int) -> list[int] | None:
        """Its row, unless that has been taken before."""
        if self._is_taken[number]:
            return None
        self._is_taken[number] = True
        return self._rows[number * self._width : (number + 1) * self._width].tolist()


def of_owners() -> Blocks:
    """Rows of an address, a size and an allocation's id."""
    return Blocks(_owner_blocks, 3)


def of_heap() -> Blocks:
    """Rows of an address, a size, the bytes that the block stands for, and its memory site."""
    return Blocks(_heap_blocks, 4)
