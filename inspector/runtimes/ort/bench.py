"""The bench's OrtAllocator page. Each method is an action, and returns what happened."""

from inspector.runtimes.bench_page import (
    Action,
    Node,
    RuleError,
    Script,
    Situation,
    Verb,
    owner_node,
)
from inspector.trace.state import OwnerState
from inspector.units import format_bytes, parse_size

_NO_HANDLE = "No handle is open. Allocate one first."
_NO_VIEW = "There is no array. View a handle as one first."


class OrtPage:
    def __init__(self, script: Script) -> None:
        self._script, self._names = script, script.names
        self._open: list[int] = []  # the numbers of the handles that are open,
        self._viewed: list[int] = []  # and of those whose bytes an array shows
        self._count = 0

    def _release_note(self) -> str:
        """Says whether a closed allocator is released now, or what it waits for."""
        state: OwnerState = self._names["allocator"].get_runtime_snapshot()
        if state.is_released:
            return " Nothing is left, so the allocator is released."
        holders = " and ".join(node.name for node in self._diagram()[1:])
        return f" The allocator's release waits for {holders}." if state.dispose_requested else ""

    def _need_allocator(self, action: Action) -> None:
        if "allocator" not in self._names:
            self.new_allocator(action)

    def new_allocator(self, action: Action) -> str:
        if old := [*(f"view_{n}" for n in self._viewed), *(f"handle_{n}" for n in self._open)]:
            self._script.run(f"del {', '.join(old)}")
        self._open, self._viewed, self._count = [], [], 0
        self._script.run("allocator = inspector.OrtAllocator()")
        return "A new OrtAllocator. Each allocation's handle will hold a lease on it."

    def allocate_handle(self, action: Action) -> str:
        self._need_allocator(action)
        size = parse_size(action.size)
        self._script.run(f"handle_{self._count + 1} = allocator.allocate({size})")
        self._count += 1
        self._open.append(self._count)
        return f"Handle {self._count} has {format_bytes(size)}, and holds a lease on the allocator."

    def _newest(self) -> int:
        if not self._open:
            raise RuleError(_NO_HANDLE)
        return self._open[-1]

    def view_handle(self, action: Action) -> str:
        number = self._newest()
        self._script.run(f"view_{number} = handle_{number}.view()")
        self._viewed = [*(n for n in self._viewed if n != number), number]
        return f"A NumPy array shows handle {number}'s bytes, and keeps them after it is closed."

    def drop_view(self, action: Action) -> str:
        if not self._viewed:
            raise RuleError(_NO_VIEW)
        self._script.run(f"del view_{self._viewed.pop()}")
        return f"The array is gone.{self._release_note()}"

    def close_handle(self, action: Action) -> str:
        number = self._newest()
        self._script.run(f"handle_{number}.close()")
        self._open.pop()
        result = "stay until its array is gone" if number in self._viewed else "are freed"
        return f"Handle {number} is closed, and its bytes {result}.{self._release_note()}"

    def close_allocator(self, action: Action) -> str:
        self._need_allocator(action)
        self._script.run("allocator.close()")
        return f"The allocator is closed.{self._release_note()}"

    def _diagram(self) -> list[Node]:
        if "allocator" not in self._names:
            return []
        nodes = [owner_node("OrtAllocator", self._names["allocator"].get_runtime_snapshot())]
        for number in sorted({*self._open, *self._viewed}):
            is_open, is_viewed = number in self._open, number in self._viewed
            detail = ("open" if is_open else "closed") + ", has an array" * is_viewed
            nodes.append(Node(f"handle {number}", detail, has_lease=True))
        return nodes

    def situation(self) -> Situation:
        nodes = self._diagram()
        is_closed = bool(nodes) and (nodes[0].is_waiting or nodes[0].is_gone)
        obstacles: dict[Verb, str] = {}
        if is_closed:
            obstacles["allocate_handle"] = "The allocator is closed, so it takes no new requests."
            obstacles["close_allocator"] = "The allocator is closed already."
        if not self._open:
            obstacles["view_handle"] = obstacles["close_handle"] = _NO_HANDLE
        if not self._viewed:
            obstacles["drop_view"] = _NO_VIEW
        way: list[tuple[Verb, bool]] = [
            ("allocate_handle", not self._count),
            ("view_handle", not self._viewed and not is_closed),
            ("close_allocator", True),
            ("close_handle", True),
            ("drop_view", True),
        ]
        due = (verb for verb, is_due in way if is_due and verb not in obstacles)
        return Situation(nodes, obstacles, next(due, "new_allocator"))
