"""Owner states as labelled rows of text."""

from enum import Enum

from inspector.trace.state import OwnerState
from inspector.trace.vocabulary import Named
from inspector.units import format_bytes

_EVERY_OWNER = {
    "live_allocation_bytes": "Live",
    "peak_live_allocation_bytes": "Peak live",
    "reserved_bytes": "Reserved",
    "peak_reserved_bytes": "Peak reserved",
    "live_allocation_count": "Live allocations",
    "allocation_count": "Allocations",
    "free_count": "Frees",
    "lease_count": "Leases",
    "dispose_requested": "Dispose requested",
    "is_released": "Released",
    "rejected_count": "Refused by policy",
    "backend_failure_count": "Refused by backend",
    "callback_failure_count": "Handler failures",
    "misuse_count": "Misuses",
}
_TENSORRT = {
    "line": "API line",
    "attachment_target": "Attached to",
    "attach_count": "Attaches",
    "detach_count": "Detaches",
    "leftover_count": "Leftovers",
    "leftover_bytes": "Leftover bytes",
    "invocation_count": "Callbacks",
    "allocate_count": "allocate",
    "reallocate_count": "reallocate",
    "deallocate_count": "deallocate",
    "allocate_async_count": "allocateAsync",
    "deallocate_async_count": "deallocateAsync",
    "max_in_flight_callback_count": "Most calls at once",
    "last_callback_kind": "Last call",
    "last_requested_size": "Last call's size",
    "last_alignment": "Last call's alignment",
    "last_allocator_flags": "Last call's flags",
    "last_status": "Last call's status",
}


def _format_value(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Named):
        return value.label
    if isinstance(value, int) and name.endswith(("_bytes", "_size")):
        return format_bytes(value)
    return str(value.value) if isinstance(value, Enum) else f"{value:,}"


def state_rows(state: OwnerState, before: OwnerState | None = None) -> list[tuple[str, str, str]]:
    """Rows of a label, the value, and the value in `before`, which is "" if it is the same."""
    rows = []
    for name, label in (_EVERY_OWNER | (_TENSORRT if state.line else {})).items():
        value = getattr(state, name)
        old = getattr(before, name) if before else value
        rows.append(
            (
                label,
                _format_value(name, value),
                "" if old in (value, None) else _format_value(name, old),
            )
        )
    return rows
