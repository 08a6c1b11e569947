"""Named spans of a trace."""

from dataclasses import dataclass

import numpy as np

from inspector.analysis.allocations import of_space
from inspector.trace.columns import Ints
from inspector.trace.curve import END, HIGH, LIVE, RESERVED, START
from inspector.trace.trace import Trace, per_trace
from inspector.trace.vocabulary import Kind


@dataclass(frozen=True, slots=True)
class Phase:
    name: str
    begin: int  # a position
    end: int  # a position; the end of the trace if the phase is open
    is_open: bool  # it had not ended when the trace did
    is_run: bool  # it is one inference call
    shapes: str
    source_line: str  # in the user's program
    owner: int
    thread: int
    depth: int  # how many phases on the same thread enclose it
    stands_for: int = 0  # in a thinned history: itself and the like phases left out before it

    @property
    def weight(self) -> int:
        return self.stands_for or 1

    @property
    def kind(self) -> str:
        """The name without its trailing number: "run" for "run 3"."""
        return self.name.rstrip("0123456789#_- ")


@dataclass(frozen=True, slots=True)
class PhaseTotals:
    phase: Phase
    allocation_count: int
    start_live_bytes: int
    peak_live_bytes: int
    end_live_bytes: int
    start_reserved_bytes: int
    peak_reserved_bytes: int
    end_reserved_bytes: int
    duration_ns: int


@per_trace
def phases(trace: Trace) -> list[Phase]:
    events, strings, count = trace.events, trace.strings, trace.event_count
    endings = trace.indices(Kind.PHASE_END)
    ends = dict(zip(events.ref[endings].tolist(), (endings + 1).tolist(), strict=True))
    thinned = events[endings[events.size[endings] > 0]]
    counts = dict(zip(thinned.ref.tolist(), thinned.size.clip(max=2**40).tolist(), strict=True))
    begins = trace.indices(Kind.PHASE_BEGIN)
    rows, after = events[begins], events[np.minimum(begins + 1, count - 1)]
    lines = np.where(after.kind == Kind.SITE, after.ref, 0)
    columns = (begins, rows.ref, rows.size, rows.detail, rows.owner, rows.thread, lines)
    found = []
    enclosing: dict[int, list[int]] = {}  # by thread, the ends of the phases that are open
    for begin, name, shapes, is_run, owner, thread, line in np.column_stack(columns).tolist():
        stack = enclosing.setdefault(thread, [])
        while stack and stack[-1] <= begin:
            stack.pop()
        end = max(begin, ends.get(name, count))
        texts = strings[shapes], strings[line]
        found.append(
            Phase(
                strings[name],
                begin,
                end,
                name not in ends,
                bool(is_run),
                *texts,
                owner,
                thread,
                len(stack),
                counts.get(name, 0),
            )
        )
        stack.append(end)
    return found


@per_trace
def phase_edges(trace: Trace) -> tuple[Ints, Ints]:
    """The positions at which the phases begin, and those at which they end."""
    found = phases(trace)
    return np.array([p.begin for p in found], np.int64), np.array([p.end for p in found], np.int64)


def phases_of(trace: Trace, indices: Ints) -> Ints:
    """For each event index, the number of the innermost phase around it, or -1.

    A phase on the event's own thread wins over one that merely overlaps it.
    """
    begins, ends = phase_edges(trace)
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    threads = trace.events.thread[ordered]
    anywhere, own = np.full(len(indices), -1, np.int32), np.full(len(indices), -1, np.int32)
    firsts, lasts = np.searchsorted(ordered, begins), np.searchsorted(ordered, ends)
    found = phases(trace)
    for number in np.flatnonzero(lasts > firsts).tolist():
        inside = slice(firsts[number], lasts[number])
        anywhere[inside] = number
        own[inside][threads[inside] == found[number].thread] = number
    result = np.empty_like(own)
    result[order] = np.where(own >= 0, own, anywhere)
    return result


def phase_at(trace: Trace, position: int) -> Phase | None:
    """The phase of the last event before `position`."""
    number = int(phases_of(trace, np.array([position - 1]))[0]) if position > 0 else -1
    return phases(trace)[number] if number >= 0 else None


@per_trace
def phase_totals(trace: Trace, space: str) -> list[PhaseTotals]:
    begins, ends = phase_edges(trace)
    if not len(begins):
        return []
    levels = trace.curves[space].measure(begins, ends)[:, :, [START, HIGH, END]]
    born = trace.born[of_space(trace, space)]
    born = born[trace.events.kind[born] == Kind.ALLOCATE] if trace.info.dropped else born
    counts = np.searchsorted(born, ends.astype(born.dtype)) - np.searchsorted(
        born, begins.astype(born.dtype)
    )
    durations = trace.events.time[ends - 1] - trace.events.time[begins]
    rows = np.column_stack((counts, levels[:, LIVE], levels[:, RESERVED], durations)).tolist()
    return [PhaseTotals(phase, *row) for phase, row in zip(phases(trace), rows, strict=True)]
