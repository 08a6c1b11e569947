"""The phases that are in view, as bands along the time axis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.phases import phase_edges
from inspector.trace.columns import Ints
from inspector.trace.trace import Trace, per_trace
from inspector.units import plural

_NARROWEST_NAMED = 10  # pixels
_NARROWEST_RUN = 16  # if most runs are narrower, those that follow each other become one band

Pixels = NDArray[np.float64]


@dataclass(frozen=True)
class PhaseStrip:
    lefts: Pixels
    widths: Pixels
    names: dict[int, tuple[str, str]]  # of the bands that are wide enough: in full, and short


@per_trace
def phase_times(trace: Trace) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """When each phase begins and ends, and whether it is a run."""
    (begins, ends), events = phase_edges(trace), trace.events
    firsts, lasts = (trace.gather(events.time, edge) for edge in (begins, ends - 1))
    return firsts, lasts, trace.gather(events.detail, begins) != 0


def _joined(lefts: Pixels, rights: Pixels) -> tuple[Pixels, Pixels, Ints]:
    """The edges of each series of runs with no long pause in it, and how many runs it has."""
    reach = np.maximum.accumulate(rights)
    firsts = np.flatnonzero(np.append(True, lefts[1:] - reach[:-1] > _NARROWEST_RUN))
    ends = np.append(firsts[1:], len(lefts))
    return lefts[firsts], reach[ends - 1], ends - firsts


def _short_name(name: str, is_run: bool) -> str:
    """A run's number, or else the first word."""
    return name.removeprefix("run ") if is_run else name.partition(" ")[0]


def phase_strip(trace: Trace, start: float, end: float, width: float) -> PhaseStrip:
    begins, ends, is_run = phase_times(trace)
    seen = np.flatnonzero((begins <= end) & (ends >= start))
    lefts, rights = (
        ((times[seen] - start) * (width / (end - start))).clip(0, width) for times in (begins, ends)
    )
    runs = is_run[seen]
    is_dense = runs.sum() > 2 and np.median(np.diff(lefts[runs])) < _NARROWEST_RUN
    # One band a pixel is enough, however many phases there are.
    is_drawn = (np.diff(lefts.astype(int), prepend=-1) > 0) | (rights - lefts >= 2)
    drawn = np.flatnonzero(is_drawn & ~(runs & is_dense))
    xs, widths, names = lefts[drawn], (rights - lefts)[drawn], {}
    for at in np.flatnonzero(widths >= _NARROWEST_NAMED).tolist():
        number = seen[drawn[at]]
        name = trace.text(phase_edges(trace)[0][number])
        names[at] = name, _short_name(name, is_run[number])
    if is_dense:
        firsts, lasts, counts = _joined(lefts[runs], rights[runs])
        for at in np.flatnonzero(lasts - firsts >= _NARROWEST_NAMED).tolist():
            names[len(xs) + at] = f"({plural(int(counts[at]), 'run')})", ""
        xs, widths = np.append(xs, firsts), np.append(widths, lasts - firsts)
    return PhaseStrip(xs, widths, {at: names[at] for at in sorted(names, key=lambda at: xs[at])})
