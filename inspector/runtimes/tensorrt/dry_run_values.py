"""What dry runs take and return. None of it holds an address."""

from dataclasses import dataclass

from inspector.engine.owner import unsigned
from inspector.trace.vocabulary import ApiLine, Status


@dataclass(frozen=True, slots=True)
class DryRunRequest:
    size: int
    alignment: int
    reason: str = ""

    def __post_init__(self) -> None:
        unsigned("size", self.size)
        if unsigned("alignment", self.alignment) == 0:
            raise ValueError("The alignment of a dry-run request must be above 0.")


@dataclass(frozen=True, slots=True)
class DryRunResult:
    succeeded: bool
    diagnostic: str = ""


@dataclass(frozen=True, slots=True)
class DryRunState:
    """A dry-run owner's lifecycle at one moment."""

    owner_id: int
    operation: str
    last_status: Status
    last_diagnostic: str
    release_diagnostic: str
    invocation_count: int
    failure_count: int
    in_flight_callback_count: int
    release_hook_count: int
    is_handler_kept_alive: bool
    dispose_requested: bool
    is_attached: bool = False


@dataclass(frozen=True, slots=True)
class NativeDryRunResult:
    line: ApiLine
    invocation_count: int
    failure_count: int
    last_status: Status
    last_size: int
    last_alignment: int
    diagnostic: str
    succeeded: bool


@dataclass(frozen=True, slots=True)
class LedgerDryRunResult:
    line: ApiLine
    target_kind: str
    state_transition_count: int
    ledger_allocation_count: int
    ledger_release_count: int
    ledger_failure_count: int
    last_allocation_id: int
    last_release_allocation_id: int
    is_attached: bool
    has_live_allocation: bool
    last_operation: str
    last_stream_value: int
    last_status: Status
    diagnostic: str
    succeeded: bool
