"""The lifecycle bench: single actions on a real owner, in a worker."""

from typing import Any, Literal

import msgspec

from inspector.trace.info import Info
from inspector.trace.vocabulary import Evidence, Outcome
from inspector.workloads.supervisor import Run

Verb = Literal[
    "new_owner",
    "attach_runtime",
    "attach_builder",
    "create_engine",
    "allocate",
    "reallocate",
    "free",
    "detach",
    "dispose_owner",
    "dispose_target",
    "release_engine",
    "handler_allows",
    "handler_refuses",
    "handler_raises",
    "dry_run_handler",
    "dry_run_lifecycle",
    "dry_run_native",
    "dry_run_ledger",
    "new_allocator",
    "allocate_handle",
    "view_handle",
    "drop_view",
    "close_handle",
    "close_allocator",
]


class Action(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    do: Verb
    line: int = 10
    size: str = "4MiB"
    alignment: str = "256"
    reason: str = ""
    is_async: bool = False


class Node(msgspec.Struct, frozen=True):
    """One box of the diagram."""

    name: str
    detail: str
    has_lease: bool = False
    is_gone: bool = False


class Reply(msgspec.Struct, frozen=True):
    """The bench after `count` actions."""

    count: int = 0
    message: str = ""
    was_refused: bool = False
    script: str = ""
    time_ns: int = 0
    # By page: the owner, and then its borrowers.
    diagrams: dict[str, list[Node]] = {}
    result: dict[str, Any] = {}  # of the last dry run


class BenchRun(Run):
    can_pause = False
    ending_if_saved_early = Outcome.FINISHED, ""

    def __init__(self) -> None:
        super().__init__(Info("bench", Evidence.SCRIPTED))
        self.actions: list[Action] = []
        self.launch("inspector.workloads.bench.worker", {})

    def act(self, action: Action) -> None:
        self.actions.append(action)
        self.steer("act", action=action)

    @property
    def reply(self) -> Reply:
        return msgspec.convert(self.status.get("bench", {}), Reply)
