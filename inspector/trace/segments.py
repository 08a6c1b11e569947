"""Which parts of which segments an owner holds."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind


class Ranges:
    """A set of integers, as runs."""

    def __init__(self) -> None:
        self._edges: list[int] = []  # each run's start and end, ascending

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    def set(self, start: int, end: int, is_held: bool) -> None:
        if start < end:
            first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
            edges = ((start, first), (end, last))
            self._edges[first:last] = [edge for edge, at in edges if at % 2 != is_held]

    def is_all(self, start: int, end: int, is_held: bool) -> bool:
        at = bisect_right(self._edges, start)
        return at % 2 == is_held and (at == len(self._edges) or end <= self._edges[at])

    def start_of(self, value: int) -> int | None:
        """The start of the run that holds `value`."""
        at = bisect_right(self._edges, value)
        return self._edges[at - 1] if at % 2 else None


class Extent(NamedTuple):
    """A whole segment, or a mapped run of one that grows and shrinks."""

    number: int
    offset: int
    size: int


def extents(trace: Trace, owner: int, position: int) -> list[Extent]:
    events = trace.events
    changes = np.concatenate([trace.indices(k, position) for k in (Kind.RESERVE, Kind.UNRESERVE)])
    changes = np.sort(changes[(events.owner[changes] == owner) & (events.ref[changes] != 0)])
    is_partial = events.kind[np.minimum(changes + 1, len(events) - 1)] == Kind.PLACE
    whole, parts = events[changes[~is_partial]], changes[is_partial]
    is_taken = whole.kind == Kind.RESERVE
    held = whole[is_taken & ~np.isin(whole.ref, whole.ref[~is_taken])]
    found = [Extent(n, 0, size) for n, size in np.column_stack((held.ref, held.size)).tolist()]
    mapped: dict[int, Ranges] = defaultdict(Ranges)
    columns = (events.kind[parts], events.ref[parts], events.size[parts + 1], events.size[parts])
    for kind, number, offset, size in np.column_stack(columns).tolist():
        mapped[number].set(offset, offset + size, kind == Kind.RESERVE)
    return found + [Extent(n, a, b - a) for n, runs in mapped.items() for a, b in runs]
