"""Allocations as stacked bands, the oldest lowest, on a grid of pixels."""

from dataclasses import dataclass

import numpy as np

from inspector.analysis import allocations
from inspector.analysis.plot_data.envelope import column_edges, envelope
from inspector.analysis.sites import attribution
from inspector.trace.columns import Ints
from inspector.trace.trace import Trace

_MOST_BANDS = 1500


@dataclass(frozen=True)
class Bands:
    start: float
    end: float
    top: float  # the bytes at the top of the grid
    ids: Ints
    sites: list[str]
    # For each pixel, by row from the top and then by column: an index into `ids`. The value
    # len(ids) stands for allocations too small or brief to draw, and len(ids) + 1 for empty space.
    grid: Ints
    left_out: int  # how many allocations in the range have no band


def bands(trace: Trace, space: str, start: float, end: float, width: int, height: int) -> Bands:
    edges = column_edges(trace, start, end, width)
    first, last = int(edges[0]), int(edges[-1])
    ids: Ints = np.flatnonzero(trace.died[: allocations.born_before(trace, last)] >= first)
    ids = allocations.in_space(trace, ids, space)
    in_view = len(ids)
    if in_view > _MOST_BANDS:
        times = trace.events.time
        until = times[np.minimum(trace.died[ids], last - 1)]
        areas = (until - times[np.maximum(trace.born[ids], first)] + 1.0) * allocations.sizes(
            trace, ids
        )
        ids = np.sort(ids[np.argpartition(areas, -_MOST_BANDS)[-_MOST_BANDS:]])
    highest = envelope(trace, space, edges).live[1]
    top = max(int(highest.max()), 1024) * 1.05
    is_alive = (trace.born[ids, None] < edges[1:]) & (trace.died[ids, None] >= edges[1:])
    tops = np.cumsum(is_alive * allocations.sizes(trace, ids)[:, None], axis=0)
    rows = np.round(np.vstack((tops, highest)) * (height / top)).astype(np.int64)
    # A pixel belongs to the first band whose top is above it: count the tops at or below it.
    counts = np.bincount((rows * width + np.arange(width)).ravel(), minlength=(height + 1) * width)
    grid = np.cumsum(counts.reshape(-1, width)[:height], axis=0, dtype=np.int32)[::-1]
    found = attribution(trace)
    sites = [found.sites[number].name for number in found.of_events(trace.born[ids]).tolist()]
    return Bands(start, end, top, ids, sites, grid, in_view - len(ids))
