"""Bytes that should have been freed. Warm-up, a plateau and a model that stays loaded are not."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from inspector.analysis import allocations
from inspector.analysis.breakdown import name_sites, shares
from inspector.analysis.findings.finding import Finding, Severity
from inspector.analysis.leases import lives
from inspector.analysis.phases import Phase, phases, phases_of
from inspector.analysis.sites import attribution
from inspector.trace.columns import Ints
from inspector.trace.curve import END, LIVE
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Borrower, Evidence, Kind
from inspector.units import format_bytes, format_time, plural

_FEWEST_REPEATS = 5
_LONG_NS = 250_000_000
_LONG_RUNS = 3
_ONLY_MEMORY = (Borrower.LIVE_ALLOCATIONS, Borrower.ALLOCATION_HANDLE)


def _repeats(trace: Trace) -> list[Phase]:
    """The runs, or else the kind of phase that repeats most."""
    closed = [phase for phase in phases(trace) if not phase.is_open]
    runs = [phase for phase in closed if phase.is_run]
    # An imported phase that repeats may be a layer, whose activations rightly add up.
    if len(runs) >= _FEWEST_REPEATS or not closed or trace.evidence == Evidence.IMPORTED:
        return runs
    kind, _ = Counter(phase.kind for phase in closed).most_common(1)[0]
    return [phase for phase in closed if phase.kind == kind]


def _are_like_earlier(trace: Trace, repeats: list[Phase]) -> Ints:
    """A new model may rightly take more, and so may a new shape, where a runtime caches by it."""
    seen: set[object] = set()
    found = []
    for phase in repeats:
        owner = trace.owners[phase.owner - 1] if phase.owner else None
        keys: set[object] = {
            (owner and owner.name, phase.shapes, "" if owner else phase.source_line)
        }
        if owner and owner.runtime == "onnxruntime":  # only outputs outlive its runs
            keys.add(phase.owner)
        found.append(bool(keys & seen))
        seen |= keys
    return np.array(found)


def _leak(trace: Trace, ids: Ints, opening: str, position: int, since: int, step: str) -> Finding:
    by_site, owners = shares(trace, ids), np.unique(allocations.owners(trace, ids)).tolist()
    made_in = [
        phases(trace)[n] for n in np.unique(phases_of(trace, trace.born[ids])).tolist() if n >= 0
    ]
    message = f"{opening} They come from {name_sites(by_site)}."
    if holders := [
        lease for owner in owners for lease in lives(trace)[owner - 1].holders(position)
    ]:
        counts = Counter(lease.label for lease in holders)
        names = [label if n == 1 else f"{n:,} × {label}" for label, n in counts.most_common(2)]
        more = f" and {len(counts) - 2:,} more" if len(counts) > 2 else ""
        message += f" Leases: {', '.join(names)}{more}."
    top = phases_of(trace, trace.born[[by_site[0].largest]])[0]
    phase = phases(trace)[top] if top >= 0 else None
    if phase and phase.source_line and phase.is_run:
        lines = Counter(p.source_line for p in made_in if p.is_run and p.source_line).most_common(2)
        message += f" The outputs were received at {' and '.join(line for line, _ in lines)}."
        step = "Each output pins a region of its arena: drop it once used, or keep a copy."
    elif phase and phase.source_line:
        message += f" They were made at {phase.source_line}."
    if len(owners) > 2 and any(lease.borrower == Borrower.SESSION for lease in holders):
        step = "Create the session once and reuse it, or drop every reference to the old ones."
    return Finding(
        "leak",
        Severity.ERROR,
        message,
        step,
        sum(share.bytes for share in by_site),
        position,
        trace.owners[owners[0] - 1].space,
        owners[0],
        since,
        tuple(share.name for share in by_site[:10]),
        by_site[0].largest,
    )


def _recur(trace: Trace, ids: Ints, rounds: Ints) -> NDArray[np.bool_]:
    """Which are from a site and model that left blocks in several rounds. A new model is not."""
    names = np.unique([owner.name for owner in trace.owners], return_inverse=True)[1]
    sites = attribution(trace).of_events(trace.born[ids]).astype(np.int64)
    keys = sites * len(names) + names[allocations.owners(trace, ids) - 1]
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.isin(groups, groups[rounds != rounds[firsts][groups]])


def _evicted_bytes(trace: Trace, space: str, ends: Ints, since: int, age: int) -> int:
    """What was freed from round `since` on, after a life of `age` rounds or more."""
    ids = allocations.alive(trace, int(ends[since - 1]), space)
    ids = ids[trace.died[ids] < ends[-1]]
    born, died = (np.searchsorted(ends, at[ids], "right") for at in (trace.born, trace.died))
    return int(allocations.sizes(trace, ids[died - born >= age]).sum())


def growing(trace: Trace) -> Iterator[Finding]:
    """Survivors from many like runs, up to the latest, while the level between runs still rises."""
    repeats = sorted(_repeats(trace), key=lambda phase: phase.end)
    if len(repeats) < _FEWEST_REPEATS:
        return
    ends, last = np.array([phase.end for phase in repeats]), len(repeats) - 1
    is_like = _are_like_earlier(trace, repeats)
    # The last round's results may rightly be in use, and with several threads a few more.
    newest = last - len({phase.thread for phase in repeats[-8:]})
    late = max(1, newest - last // 5)
    for space, curve in trace.curves.items():
        ids = allocations.alive(trace, int(ends[-1]), space)
        rounds = np.searchsorted(ends, trace.born[ids], "right")
        kept = np.flatnonzero(is_like[rounds] & (rounds <= newest))
        kept = kept[_recur(trace, ids[kept], rounds[kept])] if len(kept) else kept
        ids, rounds = ids[kept], rounds[kept]
        if len(np.unique(rounds)) < 3:
            continue
        first, latest, sizes = int(rounds[0]), int(rounds[-1]), allocations.sizes(trace, ids)
        size, count = int(sizes.sum()), latest - first + 1
        if latest < late or count < 0.4 * last:
            continue  # warm-up, or a short queue
        marks = ends[[first - 1, latest - 1, last]]
        first_level, late_level, final_level = curve.measure(marks, marks)[:, LIVE, END].tolist()
        if final_level <= late_level or final_level - first_level < size / 2:
            continue
        evicted = _evicted_bytes(trace, space, ends, late, max(3, count // 2))
        if evicted >= sizes[rounds >= late].sum() / 4:
            continue  # a long queue that is full: its oldest go as new ones come
        noun = repeats[-1].kind or "phase"
        opening = (
            f"Live bytes keep growing, by about {format_bytes(size / count)} each {noun}: "
            f"{format_bytes(size)} from {repeats[first].name} on are still live after the last."
        )
        step = "Find what keeps a reference to them."
        if trace.evidence != Evidence.IMPORTED:
            step += " With --stacks each has its Python stack."
        yield _leak(trace, ids, opening, int(ends[-1]), repeats[first].begin, step)


def leftovers(trace: Trace) -> Iterator[Finding]:
    for number, state in enumerate(trace.owner_states(), 1):
        life = lives(trace)[number - 1]
        if not state.leftover_count or life.released is None:
            continue
        events = trace.events[: life.released]
        indices = np.flatnonzero((events.kind == Kind.LEFTOVER) & (events.owner == number))
        indices = indices[events.ref[indices] >= trace.inherited_count]
        if len(indices):
            ids = events.ref[indices]
            size = int(allocations.sizes(trace, ids).sum())
            opening = (
                f"{state.name} had to free {format_bytes(size)} in "
                f"{plural(len(ids), 'leftover')} at its release."
            )
            step = "Free them before the last engine and the target are gone."
            yield _leak(trace, ids, opening, int(indices[0]), int(trace.born[ids[0]]), step)


def survivors(trace: Trace) -> Iterator[Finding]:
    """Memory that alone keeps its owner, long after every borrower has gone."""
    if trace.evidence == Evidence.IMPORTED:
        return
    end, gone = trace.event_count, {}
    run_begins = np.array([phase.begin for phase in phases(trace) if phase.is_run])
    for life in lives(trace):
        if life.disposed is None or life.released is not None:
            continue
        borrowers = [lease.end for lease in life.leases if lease.borrower not in _ONLY_MEMORY]
        if None not in borrowers:
            since = max(life.disposed, *filter(None, borrowers), 0)
            is_late = trace.end_time - trace.time_at(since) >= _LONG_NS
            if is_late or np.count_nonzero(run_begins >= since) >= _LONG_RUNS:
                gone[life.owner] = since
    for space in trace.curves if gone else ():
        ids = allocations.alive(trace, end, space)
        ids = ids[
            np.isin(allocations.owners(trace, ids), list(gone)) & (ids >= trace.inherited_count)
        ]
        if not len(ids):
            continue
        owners = np.unique(allocations.owners(trace, ids)).tolist()
        since, states = min(gone[owner] for owner in owners), trace.owner_states()
        opening = (
            f"{format_bytes(int(allocations.sizes(trace, ids).sum()))} are still live "
            f"{format_time(trace.end_time - trace.time_at(since))} after their session is gone, "
            f"and hold {format_bytes(sum(states[n - 1].reserved_bytes for n in owners))} reserved."
        )
        yield _leak(trace, ids, opening, end, since, "Close them, or keep copies in their place.")
