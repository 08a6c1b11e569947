"""The value that every rule returns."""

from dataclasses import dataclass
from enum import StrEnum

from inspector.analysis.phases import phase_at
from inspector.trace.trace import Trace
from inspector.units import format_time

MIB = 1 << 20


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    message: str
    next_step: str
    bytes: int
    position: int  # the moment that shows it best
    space: str
    owner: int = 0
    since: int | None = None  # the position where it began, if it covers a span of time
    sites: tuple[str, ...] = ()
    allocation: int | None = None


def when(trace: Trace, position: int) -> str:
    """A position in words, to follow a verb: "in run 3 (ids: 1x128)" or "at 1.20 s"."""
    phase = phase_at(trace, position)
    if phase is None:
        time = trace.time_at(position)
        return f"at {format_time(time)}" if trace.info.has_times else f"at event {position:,}"
    details = "; ".join(filter(None, (phase.shapes, phase.source_line)))
    return f"in {phase.name} ({details})" if details else f"in {phase.name}"
