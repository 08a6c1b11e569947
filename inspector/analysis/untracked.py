"""What the process or device uses beyond its owners' reserved bytes, by part and by phase."""

import numpy as np

from inspector.analysis.phases import phase_edges, phases
from inspector.analysis.samples import series, usage
from inspector.trace.columns import Ints
from inspector.trace.curve import END, RESERVED
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Metric

FREED_HEAP = "freed heap that malloc keeps"


def _reserved(trace: Trace, space: str, positions: Ints) -> Ints:
    return trace.curves[space].measure(positions, positions)[:, RESERVED, END]


def untracked_at(trace: Trace, space: str, positions: Ints) -> Ints:
    """Reserved bytes need not be resident, so on the host this is a lower bound."""
    beyond: Ints = usage(trace, space).at(positions) - _reserved(trace, space, positions)
    return beyond.clip(0)


def parts(trace: Trace, space: str, position: int) -> dict[str, int]:
    """Splits the untracked bytes at `position` into named parts that add up to them.

    The most reliable figures are taken first, and each later one is capped by what is left.
    """
    at = np.array([position])
    left = int(untracked_at(trace, space, at)[0])
    if space != "host":
        return {"the CUDA context, libraries and other processes": left}
    own, mapped, in_use, free = (
        int(series(trace, metric).at(position))
        for metric in (Metric.OWN, Metric.MAPPED_FILES, Metric.HEAP_IN_USE, Metric.HEAP_FREE)
    )
    found = {}
    for name, size in (
        ("Allocscope's own", own),
        ("mapped files", mapped - own),
        ("other heap in use", in_use - int(_reserved(trace, space, at)[0])),
        (FREED_HEAP, free),
        ("Python's objects, stacks and the rest", left),
    ):
        found[name] = max(0, min(size, left))
        left -= found[name]
    return found


def growth_by_phase(trace: Trace, space: str) -> dict[str, int]:
    """How much untracked bytes grew in each kind of phase, such as all runs, largest first."""
    begins, ends = phase_edges(trace)
    changes = (untracked_at(trace, space, ends) - untracked_at(trace, space, begins)).tolist()
    found: dict[str, int] = {}
    for phase, change in zip(phases(trace), changes, strict=True):
        if phase.depth == 0:
            found[phase.kind] = found.get(phase.kind, 0) + change
    return dict(sorted(found.items(), key=lambda entry: -entry[1]))
