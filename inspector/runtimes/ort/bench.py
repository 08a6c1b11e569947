"""The bench's OrtAllocator page. Each method is an action, and returns what happened."""

from inspector.runtimes.bench_page import Action, Node, RuleError, Script, owner_node
from inspector.trace.state import OwnerState
from inspector.units import format_bytes, parse_size


class OrtPage:
    def __init__(self, script: Script) -> None:
        self._script, self._names = script, script.names
        self._open: list[int] = []  # the numbers of the handles that are open,
        self._viewed: list[int] = []  # and of those whose bytes an array shows
        self._count = 0

    def _fate(self) -> str:
        state: OwnerState = self._names["allocator"].get_runtime_snapshot()
        if state.is_released:
            return " Nothing is left, so the allocator is released."
        holders = " and ".join(node.name for node in self.diagram()[1:])
        return f" Release waits for {holders}." if state.dispose_requested else ""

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
        return f"Handle {self._count} has {format_bytes(size)}, and a lease."

    def _newest(self) -> int:
        if not self._open:
            raise RuleError("No handle is open. Allocate one first.")
        return self._open[-1]

    def view_handle(self, action: Action) -> str:
        number = self._newest()
        self._script.run(f"view_{number} = handle_{number}.view()")
        self._viewed = [*(n for n in self._viewed if n != number), number]
        return f"A NumPy array shows handle {number}'s bytes, and keeps them even past its close."

    def drop_view(self, action: Action) -> str:
        if not self._viewed:
            raise RuleError("There is no view. Take one first.")
        self._script.run(f"del view_{self._viewed.pop()}")
        return f"The view is gone.{self._fate()}"

    def close_handle(self, action: Action) -> str:
        number = self._newest()
        self._script.run(f"handle_{number}.close()")
        self._open.pop()
        result = "stay until its view is gone" if number in self._viewed else "are freed"
        return f"Handle {number} is closed, and its bytes {result}.{self._fate()}"

    def close_allocator(self, action: Action) -> str:
        self._need_allocator(action)
        self._script.run("allocator.close()")
        return f"Closed.{self._fate()}"

    def diagram(self) -> list[Node]:
        if "allocator" not in self._names:
            return []
        nodes = [owner_node("OrtAllocator", self._names["allocator"].get_runtime_snapshot())]
        for number in sorted({*self._open, *self._viewed}):
            state = "open" if number in self._open else "closed"
            nodes.append(
                Node(f"handle {number}", "viewed" if number in self._viewed else state, True)
            )
        return nodes
