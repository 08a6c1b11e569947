"""Findings about refused requests, misuse, and owners that were disposed while still in use."""

from collections.abc import Iterator

import numpy as np

from inspector.analysis.findings.finding import Finding, Severity, when
from inspector.analysis.findings.pools import describe_hole
from inspector.analysis.layout import layout
from inspector.analysis.leases import lives, name_leases
from inspector.analysis.sites import site_of
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind, Status
from inspector.units import format_bytes, format_time

_MOST_FINDINGS = 20
# By status: who refused the request, and what the user can do next.
_REFUSALS = {
    Status.OVER_BUDGET: ("the budget", "Raise the budget, or use a smaller shape."),
    Status.TOO_LARGE: ("the policy", "Raise the largest request, or use a smaller shape."),
    Status.FAILED_ON_PURPOSE: ("the policy", "You asked for this failure. Check the clean-up."),
    Status.HANDLER_REFUSED: ("the handler", "Check the handler's rule against this request."),
    Status.HANDLER_FAILED: ("the handler", "Fix the handler: its exception counts as a refusal."),
    Status.OUT_OF_MEMORY: (
        "the backend",
        "See what is alive at that moment, and free or shrink it.",
    ),
    Status.FRAGMENTED: ("fragmentation", "Allocate the largest blocks first, or raise the limit."),
}
_MISUSES = {
    Status.FOREIGN_POINTER: "Free each block through the owner that allocated it.",
    Status.DOUBLE_FREE: "Find the second holder of the pointer.",
    Status.BAD_ALIGNMENT: "Pass an alignment that is 0 or a power of two.",
}


def refusals(trace: Trace) -> Iterator[Finding]:
    """One finding for each owner and reason, which describes the first such refusal."""
    events, indices = trace.events, trace.indices(Kind.REFUSE)
    keys = events.owner[indices].astype(np.int64) << 8 | events.detail[indices]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    for index, count in sorted(zip(indices[firsts].tolist(), counts.tolist(), strict=True))[
        :_MOST_FINDINGS
    ]:
        owner, size, position = int(events.owner[index]), int(events.size[index]), index + 1
        status, state = Status(events.detail[index]), trace.owner_states(position)[owner - 1]
        again = f" It happened {count:,} times." if count > 1 else ""
        site, why = site_of(trace, index).name, trace.text(index).rstrip(". \n")
        if status.is_misuse:
            kind, step = "misuse", _MISUSES.get(status, "Take a lease for as long as it is in use.")
            message = f"{state.name} refused a call {when(trace, position)}: {why}."
        else:
            kind, (who, step) = "allocation-failure", _REFUSALS[status]
            who = "the device" if who == "the backend" and state.space != "host" else who
            what = f"A request for {format_bytes(size)} from “{site}” was refused by {who}"
            message = (
                f"{what if size else 'A free went ahead although the handler failed'} "
                f"{when(trace, position)}: {why}. {state.name} had "
                f"{format_bytes(state.live_allocation_bytes)} live and "
                f"{format_bytes(state.reserved_bytes)} reserved."
            )
            if status in (Status.FRAGMENTED, Status.OUT_OF_MEMORY) and "hole" not in message:
                message += f" {describe_hole(layout(trace, owner, position))}"
        place = size, position, state.space, owner
        yield Finding(kind, Severity.ERROR, message + again, step, *place, sites=(site,))


def deferred_disposes(trace: Trace) -> Iterator[Finding]:
    """One finding for each owner whose release had to wait for its leases."""
    count = 0
    for life in lives(trace):
        if life.disposed is None or count == _MOST_FINDINGS:
            continue
        held = [lease for lease in life.leases if lease.end is None or lease.end > life.disposed]
        if not held:
            continue
        count += 1
        state = trace.owner_states(life.disposed)[life.owner - 1]
        wait = trace.time_at(life.released or trace.event_count) - trace.time_at(life.disposed)
        ending = "was released {} later" if life.released else "still waits {} later"
        message = (
            f"{state.name} was disposed {when(trace, life.disposed)} while leased to "
            f"{name_leases(held)}, and {ending.format(format_time(wait))}."
        )
        step = (
            "Nothing broke, because the leases kept the owner alive. To release it at once, "
            "close whatever uses it before you dispose it."
        )
        position = max(life.disposed, held[0].begin)
        place = state.live_allocation_bytes, position, state.space, life.owner
        yield Finding("dispose-deferred", Severity.INFO, message, step, *place, life.disposed)
