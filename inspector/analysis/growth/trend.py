"""The one test for growth, on any series of bytes against work. docs/findings.md explains it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FEWEST_POINTS = 5
_PARTS = 17
_FEWEST_RISES = 4

Floats = NDArray[np.floating[Any]]


class Course(Enum):
    TOO_SHORT = auto()
    FLAT = auto()
    SETTLED = auto()  # it rose for a good part of the work, and then stopped
    UNCLEAR = auto()  # it still rises, but has only just begun or is slowing down
    RISING = auto()


@dataclass(frozen=True)
class Trend:
    course: Course
    rate: float = 0  # for each unit of work, while it rose
    first: int = 0  # the points between which it rose
    last: int = 0


def _part_starts(work: Floats) -> NDArray[np.intp]:
    """The first point of each part. Parts hold equal work, as nearly as the points allow."""
    if len(work) <= _PARTS:
        return np.arange(len(work))
    edges = np.linspace(work[0], work[-1], _PARTS, endpoint=False)
    return np.unique(np.searchsorted(work, edges))


def _deepest_fall(lows: Floats) -> float:
    return float((np.maximum.accumulate(lows) - lows).max())


def _typical(rates: Floats) -> float:
    """The rate at which the middle byte came, leaving out the largest jump."""
    rising = np.sort(rates[rates > 0])
    rising = rising[:-1] if len(rising) > 1 else rising
    return float(rising[np.searchsorted(rising.cumsum(), rising.sum() / 2)])


def _has_stopped(rises: NDArray[np.intp], count: int) -> bool:
    """The pause at the end is much longer than any between rises."""
    pause, longest = count - 1 - rises[-1], np.diff(rises).max() - 1
    return bool(pause > min(2 * longest + (count >= 8), count // 3))


def _is_slowing(rates: Floats) -> bool:
    if len(rates) < 6:
        return False
    early, middle, late = (float(third.mean()) for third in np.array_split(rates, 3))
    return late < 0.4 * early and late < 0.75 * middle


def _stands_out(lows: Floats, steps: Floats) -> bool:
    """A level that also falls can rise by chance, above all by a small part of itself."""
    half, quarter = (float(steps[-max(1, len(steps) * n // 3) :].sum()) for n in (2, 1))
    fall = _deepest_fall(lows)
    return half >= fall * (3 if half >= lows[-1] / 3 else 10) and quarter >= 1.5 * fall


def _without_spikes(lows: Floats, floor: Floats, step: float) -> Floats:
    """A part with few points may have seen only memory in flight, far above a steady rise."""
    rises = np.diff(floor) > 0
    is_steady = rises.sum() > max(_FEWEST_RISES, len(rises) / 2) and rises[: len(rises) // 4].any()
    return np.where(is_steady & (lows - floor > 3 * step), floor, lows)


def trend(work: ArrayLike, level: ArrayLike, least_rise: float = 1) -> Trend:
    """`work` must rise from each point to the next. A rise below `least_rise` counts as none."""
    done, sizes = np.asarray(work, float), np.asarray(level, float)
    if len(done) < FEWEST_POINTS:
        return Trend(Course.TOO_SHORT)
    starts = _part_starts(done)
    lows = np.minimum.reduceat(sizes, starts)
    floor = np.minimum.accumulate(lows[::-1])[::-1]  # what is never given back
    warm = (len(starts) - 1) // 4
    widths = np.diff(done[starts])[warm:]
    rates = np.diff(floor)[warm:] / widths
    if np.count_nonzero(rates) < 2:
        return Trend(Course.FLAT)
    typical = _typical(rates)
    rates = rates.clip(max=3 * typical)  # one jump is no trend
    rises, steps = np.flatnonzero(rates >= typical / 5), rates * widths
    lows = _without_spikes(lows[warm:], floor[warm:], typical * float(np.median(widths)))
    if len(rises) < 2 or steps.sum() < max(least_rise, 3 * _deepest_fall(lows)):
        return Trend(Course.FLAT)
    if _has_stopped(rises, len(rates)) or not _stands_out(lows, steps):
        course = Course.SETTLED
    elif len(rises) < min(_FEWEST_RISES, len(rates)) or _is_slowing(rates):
        course = Course.UNCLEAR
    else:
        course = Course.RISING
    # The part in which a late rise begins has had only some of it.
    begin = rises[0] + 1 if rises[0] >= np.diff(rises).max() else 0
    end = rises[-1] + 1 if course == Course.SETTLED else len(rates)
    first = int(starts[np.argmax(np.diff(floor) >= steps[rises].min())])
    last = int(starts[warm + end]) if course == Course.SETTLED else len(done) - 1
    return Trend(course, float(steps[begin:end].sum() / widths[begin:end].sum()), first, last)
