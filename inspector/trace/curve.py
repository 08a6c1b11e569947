"""The live and reserved bytes of one space, over any ranges of events."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from inspector import _reader
from inspector.trace.columns import Events, Ints
from inspector.trace.storage import Storage

LIVE, RESERVED = 0, 1
START, LOW, HIGH, END = 0, 1, 2, 3
BLOCK: int = _reader.BLOCK_EVENTS


class Peak(NamedTuple):
    size: int
    position: int  # the number of events after which it was first reached


@dataclass(frozen=True)
class Curve:
    events: Events
    selected: NDArray[np.uint8]  # by owner number
    blocks: NDArray[np.int64]  # a summary of each whole block of events
    storage: Storage

    def measure(self, begins: ArrayLike, ends: ArrayLike) -> Ints:
        """An array indexed by range, then LIVE or RESERVED, then START, LOW, HIGH or END."""
        first, last = (np.ascontiguousarray(edge, np.int64) for edge in (begins, ends))
        levels = np.empty((len(first), 2, 4), np.int64)
        for start in range(0, len(first), self.storage.scattered_reads):
            rows = slice(start, start + self.storage.scattered_reads)
            _reader.measure(
                self.events, self.selected, self.blocks, first[rows], last[rows], levels[rows]
            )
            self.storage.release()
        return levels

    def at(self, position: int) -> tuple[int, int]:
        """Live and reserved bytes after this many events."""
        live, reserved = self.measure([position], [position])[0, :, END].tolist()
        return live, reserved

    def peak(self, which: int = LIVE, begin: int = 0, end: int | None = None) -> Peak:
        if begin == 0 and end is None:
            return self._whole_peaks[which]
        return self._peak_between(which, begin, len(self.events) if end is None else end)

    @cached_property
    def _whole_peaks(self) -> tuple[Peak, ...]:
        """Only the first of the highest blocks is searched, and the events after the last block."""
        rest, peaks = len(self.blocks) * BLOCK, []
        for which in (LIVE, RESERVED):
            first = int(self.blocks[:, which, HIGH].argmax()) * BLOCK if rest else 0
            ranges = (first, min(first + BLOCK, rest)), (rest, len(self.events))
            found = (self._peak_between(which, *each) for each in ranges)
            peaks.append(max(found, key=lambda peak: peak.size))
        return tuple(peaks)

    def _peak_between(self, which: int, begin: int, end: int) -> Peak:
        while True:  # into the first of 256 parts that reaches the peak, until it is one event
            edges = np.linspace(begin, end, min(256, end - begin) + 1).astype(np.int64)
            if len(edges) == 1:
                return Peak(self.at(begin)[which], begin)
            levels = self.measure(edges[:-1], edges[1:])[:, which]
            part = int(levels[:, HIGH].argmax())
            begin, end = int(edges[part]), int(edges[part + 1])
            if levels[part, START] == levels[part, HIGH]:
                end = begin
            elif end - begin == 1:
                begin = end
