"""Curves reduced to columns of pixels.

Each column keeps its lowest and its highest value, so that a brief spike is still drawn.
"""

from dataclasses import dataclass

import numpy as np

from inspector.analysis.samples import usage
from inspector.trace.columns import Ints
from inspector.trace.curve import BLOCK, HIGH, LIVE, LOW, RESERVED
from inspector.trace.trace import Trace

Band = tuple[Ints, Ints]  # low and high, by column


@dataclass(frozen=True)
class Envelope:
    live: Band
    reserved: Band
    usage: Band | None  # RSS, or the device's used memory


def column_edges(trace: Trace, start: float, end: float, count: int) -> Ints:
    """The `count` + 1 positions that cut a time range into equal columns, including its end.

    An inner edge moves to the start of its block of events if that is within an eighth of a column.
    A curve's summary then answers for the column, and no event is read.
    """
    times = np.ceil(np.linspace(start, end, count + 1)).astype(np.int64)
    times[-1] = int(end) + 1
    ends = trace.block_times
    blocks = np.searchsorted(ends, times)
    inner = 1 + np.flatnonzero((blocks[1:-1] > 0) & (blocks[1:-1] < len(ends)))
    is_exact = np.ones(len(times), bool)
    is_exact[inner] = ends[blocks[inner]] - ends[blocks[inner] - 1] > (end - start) / count / 8
    edges = blocks * BLOCK
    edges[is_exact] = np.searchsorted(trace.events.time, times[is_exact])
    return edges


def envelope(trace: Trace, space: str, edges: Ints) -> Envelope:
    levels = trace.curves[space].measure(edges[:-1], edges[1:])
    live, reserved = ((levels[:, which, LOW], levels[:, which, HIGH]) for which in (LIVE, RESERVED))
    sampled = usage(trace, space)
    if not len(sampled.values):
        return Envelope(live, reserved, None)
    latest = np.maximum(np.searchsorted(sampled.positions, edges, "right") - 1, 0)
    values, ends = sampled.values[: latest[-1] + 1], sampled.values[latest[1:]]
    low, high = (
        pick(pick.reduceat(values, latest[:-1]), ends) for pick in (np.minimum, np.maximum)
    )
    return Envelope(live, reserved, (low, high))
