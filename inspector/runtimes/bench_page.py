"""What a runtime's page of the lifecycle bench is built from.

A page acts by running Python statements, so the script that the bench saves is what it did.
"""

import textwrap
from typing import Any, Literal

import msgspec

from inspector.trace.state import OwnerState
from inspector.units import format_bytes

_REFUSALS = (
    "(inspector.AllocationError, inspector.AttachmentError, inspector.DisposedError, ValueError)"
)
_OPENING = f'''"""What was done on Allocscope's lifecycle bench."""

import inspector

REFUSALS = {_REFUSALS}
'''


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
    is_waiting: bool = False  # it is disposed, and not yet released


class Situation(msgspec.Struct, frozen=True):
    """How a page stands, and what can be done next."""

    nodes: list[Node]  # the owner first, and then its borrowers
    obstacles: dict[Verb, str]  # why an action would now be refused, or would do nothing
    suggested: Verb | None = None  # the next action on the way that shows the most
    target: str = "runtime"


def owner_node(name: str, state: OwnerState) -> Node:
    if state.is_released:
        return Node(name, "released", is_gone=True)
    live = f"{format_bytes(state.live_allocation_bytes)} live"
    is_waiting = state.dispose_requested
    return Node(name, f"disposed, {live}" if is_waiting else live, is_waiting=is_waiting)


class RuleError(Exception):
    """An action is refused. The message says why."""


class Script:
    def __init__(self) -> None:
        self.names: dict[str, Any] = {"print": lambda *_: None}
        self._lines: list[str] = []
        self.run(_OPENING)

    def run(self, code: str) -> None:
        """Runs code from the bench's own templates, which hold users' values only as literals."""
        try:
            exec(code, self.names)
        except self.names["REFUSALS"] as error:
            # A refused call counts in the owner's state, so the script makes it too.
            indented = textwrap.indent(code, "    ")
            self._lines.append(f"try:\n{indented}\nexcept REFUSALS as error:\n    print(error)")
            raise RuleError(str(error)) from None
        self._lines.append(code)

    @property
    def text(self) -> str:
        owners = [name for name in ("owner", "allocator") if name in self.names]
        ending = [f"print({name}.get_runtime_snapshot())" for name in owners]
        return "\n".join([*self._lines, "", *ending, ""])
