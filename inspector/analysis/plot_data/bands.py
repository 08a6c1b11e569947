"""Allocations as stacked bands, the oldest lowest, on a grid of pixels."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inspector.analysis import allocations
from inspector.analysis.plot_data.envelope import column_edges, envelope
from inspector.analysis.sites import attribution
from inspector.trace.columns import Ints
from inspector.trace.trace import Trace

_MOST_BANDS = 1500
_PIECE = 1 << 18


@dataclass(frozen=True)
class Bands:
    start: float
    end: float
    bottom: float  # the bytes at the lower edge of the grid
    top: float
    ids: Ints
    sites: list[str]  # by band
    largest_sites: list[str]  # each once, by the bytes of its bands
    # For each pixel, by row from the top and then by column: an index into `ids`. The value
    # len(ids) stands for allocations too small or brief to draw, and len(ids) + 1 for empty space.
    grid: Ints
    left_out: int  # how many allocations in the range have no band


def _largest(trace: Trace, space: str, first: int, last: int) -> tuple[Ints, int]:
    """The allocations that cover most of the picture of a range, and how many there are in all."""
    times, count = trace.events.time, allocations.born_before(trace, last)
    kept, kept_areas, in_view = np.zeros(0, np.int64), np.zeros(0), 0
    for begin in range(0, count, _PIECE):
        is_seen = trace.died[begin : min(begin + _PIECE, count)] >= first
        ids = allocations.in_space(trace, begin + np.flatnonzero(is_seen), space)
        in_view += len(ids)
        until = times[np.minimum(trace.died[ids], last - 1)]
        lengths = until - times[np.maximum(trace.born[ids], first)] + 1.0
        kept = np.append(kept, ids)
        kept_areas = np.append(kept_areas, lengths * allocations.sizes(trace, ids))
        if len(kept) > _MOST_BANDS:
            rows = np.argpartition(kept_areas, -_MOST_BANDS)[-_MOST_BANDS:]
            kept, kept_areas = kept[rows], kept_areas[rows]
        trace.storage.release()
    return np.sort(kept), in_view


def bands(
    trace: Trace,
    space: str,
    start: float,
    end: float,
    width: int,
    height: int,
    fit: Callable[[int, int], tuple[float, float]] = lambda _, most: (0, max(most, 1024) * 1.05),
) -> Bands:
    """`fit` turns the least and the most live bytes in the range into the grid's bottom and top."""
    edges = column_edges(trace, start, end, width)
    ids, in_view = _largest(trace, space, int(edges[0]), int(edges[-1]))
    lowest, highest = envelope(trace, space, edges).live
    bottom, top = fit(int(lowest.min()), int(highest.max()))
    is_alive = (trace.born[ids, None] < edges[1:]) & (trace.died[ids, None] >= edges[1:])
    tops = np.cumsum(is_alive * allocations.sizes(trace, ids)[:, None], axis=0)
    rows = np.round((np.vstack((tops, highest)) - bottom) * (height / (top - bottom)))
    rows = rows.clip(0, height).astype(np.int64)
    # A pixel belongs to the first band whose top is above it: count the tops at or below it.
    counts = np.bincount((rows * width + np.arange(width)).ravel(), minlength=(height + 1) * width)
    grid = np.cumsum(counts.reshape(-1, width)[:height], axis=0, dtype=np.int32)[::-1]
    found = attribution(trace)
    sites = [found.sites[number].name for number in found.of_events(trace.born[ids]).tolist()]
    totals: Counter[str] = Counter()
    for site, size in zip(sites, allocations.sizes(trace, ids).tolist(), strict=True):
        totals[site] += size
    largest = [site for site, _ in totals.most_common()]
    return Bands(start, end, bottom, top, ids, sites, largest, grid, in_view - len(ids))
