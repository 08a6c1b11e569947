"""What pools and arenas hold beyond what is live, and what made them grow."""

import functools
from collections.abc import Iterator

import numpy as np

from inspector.analysis.breakdown import shares
from inspector.analysis.findings.finding import MIB, Finding, Severity, when
from inspector.analysis.layout import Layout, layout
from inspector.analysis.phases import phases, phases_of
from inspector.analysis.sites import site_of
from inspector.trace.state import OwnerState
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind
from inspector.units import format_bytes, plural

_LEAST_REPORTED_BYTES = 8 * MIB
_MOST_OWNERS = 5
_HOW_TO_TRIM = {
    "onnxruntime": "Shrink the arena after large runs, with the run option "
    "memory.enable_memory_arena_shrinkage (in a workload, --set shrinkage=on).",
    "cupy": "Call the pool's free_all_blocks() when the work is done.",
    "pytorch": "Call torch.cuda.empty_cache() if something else needs the memory.",
}


def _idle(state: OwnerState) -> int:
    return state.reserved_bytes - state.live_allocation_bytes


def describe_hole(places: Layout) -> str:
    hole = places.largest_hole
    size = "unknown" if hole is None else format_bytes(hole)
    return f"The largest hole is {size}{' (inferred)' if places.is_inferred and hole else ''}."


def _pinning_sites(trace: Trace, places: Layout) -> list[str]:
    """The sites of the blocks in segments that are mostly free."""
    pinning = [s.ids for s in places.segments if len(s.ids) and s.free_bytes > s.size / 2]
    return [share.name for share in shares(trace, np.concatenate(pinning))] if pinning else []


def idle_bytes(trace: Trace) -> Iterator[Finding]:
    """Pools that hold much more than is live, after the last run or at the end of the trace."""
    run_ends = [phase.end for phase in phases(trace) if phase.is_run and not phase.is_open]
    worst: dict[int, tuple[OwnerState, int]] = {}
    for position in (*sorted(run_ends)[-1:], trace.event_count):
        for owner, state in enumerate(trace.owner_states(position), 1):
            if owner not in worst or _idle(state) > _idle(worst[owner][0]):
                worst[owner] = state, position
    for owner in sorted(worst, key=lambda number: -_idle(worst[number][0]))[:_MOST_OWNERS]:
        state, position = worst[owner]
        if _idle(state) < max(_LEAST_REPORTED_BYTES, state.reserved_bytes // 3):
            continue
        places = layout(trace, owner, position)
        pins = _pinning_sites(trace, places)
        pinned_by = f" by “{'” and “'.join(pins[:2])}”" if pins else ""
        warning = functools.partial(
            Finding,
            severity=Severity.WARNING,
            position=position,
            space=state.space,
            owner=owner,
            sites=tuple(pins[:10]),
        )
        message = (
            f"{state.name} holds {format_bytes(state.reserved_bytes)} with only "
            f"{format_bytes(state.live_allocation_bytes)} live. That is its cache, not a leak."
        )
        if places.segments:
            message += f" {format_bytes(places.returnable_bytes)} could be given back"
            pinned = f", and {format_bytes(places.pinned_bytes)} are pinned{pinned_by}."
            message += pinned if places.pinned_bytes >= MIB else "."
        step = _HOW_TO_TRIM.get(trace.owners[owner - 1].runtime, "Trim the pool when it is idle.")
        message += f" {describe_hole(places)}"
        yield warning("pool-retention", message=message, next_step=step, bytes=_idle(state))
        if places.pinned_bytes >= max(_LEAST_REPORTED_BYTES, state.reserved_bytes // 4):
            count = sum(1 for s in places.segments if len(s.ids) and s.free_bytes)
            message = (
                f"{format_bytes(places.pinned_bytes)} of {state.name} are free but cannot be given "
                f"back: they lie in {plural(count, 'segment')} "
                f"pinned{pinned_by or ' by live blocks'}. {describe_hole(places)}"
            )
            step = (
                "Copy long-lived results out of the pool, or allocate them before the large work."
            )
            yield warning(
                "fragmentation", message=message, next_step=step, bytes=places.pinned_bytes
            )


def growth(trace: Trace) -> Iterator[Finding]:
    """Pools that reached a new peak of reserved bytes after their first run."""
    events, found = trace.events, phases(trace)
    first_runs: dict[int, int] = {}
    for number, phase in enumerate(found):
        if phase.is_run:
            first_runs.setdefault(phase.owner, number)
    changes = np.union1d(trace.indices(Kind.RESERVE), trace.indices(Kind.UNRESERVE))
    for owner in np.unique(events.owner[changes]).tolist() if first_runs else ():
        indices = changes[events.owner[changes] == owner]
        signs = np.where(events.kind[indices] == Kind.RESERVE, 1, -1)
        rises = np.diff(np.maximum.accumulate(np.cumsum(signs * events.size[indices])), prepend=0)
        indices, rises = indices[rises > 0], rises[rises > 0]
        by_run: dict[int, list[int]] = {}
        for at, number in enumerate(phases_of(trace, indices).tolist()):
            if number > first_runs.get(owner, first_runs.get(0, 0)) and found[number].is_run:
                by_run.setdefault(number, []).append(at)
        total = sum(int(rises[rows].sum()) for rows in by_run.values())
        if total < MIB:
            continue
        rows = max(by_run.values(), key=lambda rows: int(rises[rows].sum()))
        index = int(indices[rows[int(rises[rows].argmax())]])
        cause = min(int(np.searchsorted(trace.born, index)), len(trace.born) - 1)
        sites = (site_of(trace, int(trace.born[cause])).name,) if cause >= 0 else ()
        info = trace.owners[owner - 1]
        message = (
            f"{info.name} grew by {format_bytes(total)} in {plural(len(by_run), 'later run')}. The "
            f"most was {format_bytes(int(rises[rows].sum()))} {when(trace, index + 1)}"
            f"{''.join(f', for “{site}”' for site in sites)}."
        )
        step = "Warm up with the largest shape first, or pad inputs to a few sizes."
        position = int(trace.born[cause]) + 1 if sites else index + 1
        since = found[phases_of(trace, np.array([index]))[0]].begin
        yield Finding(
            "growth", Severity.INFO, message, step, total, position, info.space, owner, since, sites
        )
