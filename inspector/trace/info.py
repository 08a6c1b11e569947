"""What a trace says about itself."""

from typing import Any

import msgspec

from inspector.trace.state import Bytes
from inspector.trace.vocabulary import Evidence, Outcome


class OwnerSnapshot(msgspec.Struct, frozen=True):
    """A moment that the user took the owners' states at: after this many events."""

    name: str
    time_ns: Bytes
    event_count: Bytes


class Dropped(msgspec.Struct, frozen=True):
    """What came before a trace that starts late. Its owners' counters include all of it."""

    event_count: Bytes
    peak_live_bytes: dict[str, Bytes] = {}  # by space
    peak_reserved_bytes: dict[str, Bytes] = {}
    restated_count: Bytes = 0  # the opening events, which only restate the moment before


class Info(msgspec.Struct, frozen=True):
    title: str = "recording"
    evidence: Evidence = Evidence.REAL_RUNTIME
    outcome: Outcome = Outcome.RUNNING
    cause: str = ""
    workload: dict[str, Any] | None = None
    versions: dict[str, str] = {}
    machine: str = ""
    started_at_ns: int = 0  # CLOCK_REALTIME at time zero
    remarks: tuple[str, ...] = ()  # what the figures leave out, and why
    dropped: Dropped | None = None
    has_times: bool = True  # otherwise time only counts events
    snapshots: tuple[OwnerSnapshot, ...] = ()
    notes: str = ""  # the user's own

    @property
    def complete(self) -> bool:
        return self.outcome in (Outcome.FINISHED, Outcome.FAILED)


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a recorded process tells the reader beside its events."""

    info: dict[str, Any] = {}
    versions: dict[str, str] = {}
    remark: str = ""
    owner_id: int = 0  # of the spans and tensors
    spans: list[tuple[int, int, int, str, str]] = []  # start, end, thread, node, op type
    tensors: list[tuple[int, int, int, int, str, str]] = []  # time, allocation, offset, size, …
