"""The bench's TensorRT page. Each method is an action, and returns what happened."""

import dataclasses
from typing import Any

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
from inspector.units import format_bytes, parse_count, parse_size, plural

_HANDLER = """
answer = "allow"


def handler(request):
    if answer == "raise":
        raise RuntimeError("the handler was told to raise")
    return answer == "allow"

"""
_DRY_RUN_HANDLER = """dry_run = inspector.DryRunOwner(
    lambda request: inspector.DryRunResult(handler(request), f"{answer}: {request.reason}")
)"""
_NO_TARGET = "There is no runtime or builder yet. Attach the owner to one first."
_NO_BLOCK = "No block is live. Allocate one first."
_NO_ENGINE = "There is no engine to release. Create one first."
_NOT_ATTACHED = "The owner is not attached, so there is nothing to detach it from."


class TensorRtPage:
    def __init__(self, script: Script) -> None:
        self._script, self._names = script, script.names
        self._kind = ""  # of the target
        self._engines: list[str] = []
        self._blocks: list[tuple[str, str]] = []  # names, and their holders' names
        self._count = 0
        self.result: dict[str, Any] = {}

    def _prepare(self) -> None:
        if "handler" not in self._names:
            self._script.run(_HANDLER)

    def _state(self) -> OwnerState:
        state: OwnerState = self._names["owner"].get_runtime_snapshot()
        return state

    def _need_owner(self, action: Action) -> None:
        if "owner" not in self._names:
            self.new_owner(action)

    def _release_note(self) -> str:
        """Says whether a disposed owner is released now, or what it waits for."""
        state = self._state()
        if not state.dispose_requested:
            return ""
        if state.is_released:
            size, count = format_bytes(state.leftover_bytes), state.leftover_count
            freed = f" It freed {plural(count, 'leftover block')} of {size}." if count else ""
            return f" No lease is left, so the owner is released.{freed}"
        users = [node.name for node in self._diagram()[1:] if node.has_lease]
        users = [f"the {name}" if name == self._kind else name for name in users]
        return f" The owner's release waits for {' and '.join(users)}."

    def new_owner(self, action: Action) -> str:
        self._prepare()
        if old := [
            *(name for name, _ in self._blocks),
            *self._engines,
            *(["target"] if self._kind else []),
        ]:
            self._script.run(f"del {', '.join(old)}")
        self._kind, self._engines, self._blocks, self._count = "", [], [], 0
        self._script.run(f'owner = inspector.GpuAllocatorOwner({action.line:d}, handler, "host")')
        return f"A new owner of API line {action.line}. Attach it to a runtime or a builder."

    def _attach(self, action: Action, kind: str) -> str:
        self._need_owner(action)
        self._script.run(f"target = owner.attach(inspector.Scripted{kind.title()}(owner.line))")
        self._kind = kind
        return f"The {kind} now allocates through the owner, and holds a lease on it."

    def attach_runtime(self, action: Action) -> str:
        return self._attach(action, "runtime")

    def attach_builder(self, action: Action) -> str:
        return self._attach(action, "builder")

    def _need_target(self) -> None:
        if not self._kind:
            raise RuleError(_NO_TARGET)

    def create_engine(self, action: Action) -> str:
        self._need_target()
        name = f"engine_{self._count + 1}"
        method = (
            "deserialize_cuda_engine" if self._kind == "runtime" else "build_engine_with_config"
        )
        if not self._state().is_attached and not self._names["target"].is_disposed:
            raise RuleError(
                f"The {self._kind} is detached, so its engines would not use this owner."
            )
        self._count += 1
        self._script.run(f"{name} = target.{method}({parse_size(action.size)})")
        self._engines.append(name)
        return f"Engine {self._count} has a lease of its own, so it can outlive the {self._kind}."

    def _stream(self, action: Action) -> str:
        return "stream=1" if action.is_async else ""

    def allocate(self, action: Action) -> str:
        if not self._engines:
            self._need_target()
        holder = next(reversed(self._engines), "target")
        name = f"block_{self._state().invocation_count + 1}"
        size, alignment = parse_size(action.size), parse_count(action.alignment)
        arguments = ", ".join(filter(None, (str(size), str(alignment), self._stream(action))))
        self._script.run(f"{name} = {holder}.allocate({arguments})")
        self._blocks.append((name, holder))
        who = f"The {self._kind}" if holder == "target" else holder.replace("_", " ").title()
        return f"{who} allocated {format_bytes(size)}{' on a stream' if action.is_async else ''}."

    def _newest_block(self) -> str:
        if not self._blocks or self._state().is_released:
            raise RuleError(_NO_BLOCK)
        return self._blocks[-1][0]

    def reallocate(self, action: Action) -> str:
        size = parse_size(action.size)
        self._script.run(
            f"{self._newest_block()}.reallocate({size}, {parse_count(action.alignment)})"
        )
        return f"The newest block is now {format_bytes(size)}, and its bytes were kept."

    def free(self, action: Action) -> str:
        self._script.run(f"{self._newest_block()}.free({self._stream(action)})")
        self._blocks.pop()
        aside = "" if self._names["answer"] == "allow" else " A handler cannot stop a free."
        return f"The newest block is freed.{aside}"

    def detach(self, action: Action) -> str:
        if "owner" not in self._names or not self._state().is_attached:
            raise RuleError(_NOT_ATTACHED)
        self._script.run("owner.detach()")
        note = self._release_note() or " Nothing is freed, and engines keep their leases."
        return f"The owner is detached.{note}"

    def dispose_owner(self, action: Action) -> str:
        self._need_owner(action)
        self._script.run("owner.dispose()")
        return f"The owner is disposed.{self._release_note()}"

    def dispose_target(self, action: Action) -> str:
        self._need_target()
        self._script.run("target.dispose()")
        return f"The {self._kind} is gone, and holds no lease.{self._release_note()}"

    def release_engine(self, action: Action) -> str:
        if not self._engines:
            raise RuleError(_NO_ENGINE)
        name = self._engines[0]
        self._script.run(f"{name}.dispose()")
        self._engines.remove(name)
        self._blocks = [block for block in self._blocks if block[1] != name]
        who = name.replace("_", " ").title()
        return f"{who} freed its memory, then ended its lease.{self._release_note()}"

    def _answer(self, answer: str) -> None:
        self._prepare()
        self._script.run(f'answer = "{answer}"')

    def handler_allows(self, action: Action) -> str:
        self._answer("allow")
        return "The handler allows requests."

    def handler_refuses(self, action: Action) -> str:
        self._answer("refuse")
        return "The handler refuses requests. Try to allocate, and to free."

    def handler_raises(self, action: Action) -> str:
        self._answer("raise")
        return "The handler raises an exception, which counts as a refusal. Try to allocate."

    def _dry_run(self, action: Action, method: str, takes_line: bool, *shown: str) -> str:
        self._prepare()
        if "dry_run" not in self._names:
            self._script.run(_DRY_RUN_HANDLER)
        sizes = f"{parse_size(action.size)}, {parse_count(action.alignment)}"
        arguments = (
            f"{action.line:d}, " * takes_line
            + f"inspector.DryRunRequest({sizes}, {action.reason!r})"
        )
        self._script.run(f"result = dry_run.run_{method}_diagnostic({arguments})\nprint(result)")
        self.result = dataclasses.asdict(self._names["result"])
        figures = ", ".join(f"{key.replace('_', ' ')} {self.result[key]}" for key in shown)
        diagnostic = self._names["dry_run"].last_diagnostic
        return f"Dry run, with no TensorRT and no memory: {figures}. {diagnostic}"

    def dry_run_handler(self, action: Action) -> str:
        return self._dry_run(action, "dry_run", False, "succeeded")

    def dry_run_lifecycle(self, action: Action) -> str:
        return self._dry_run(action, "lifecycle", False, "invocation_count", "failure_count")

    def dry_run_native(self, action: Action) -> str:
        return self._dry_run(action, "native_dry_run", True, "invocation_count", "failure_count")

    def dry_run_ledger(self, action: Action) -> str:
        counts = "state_transition_count", "ledger_allocation_count", "ledger_release_count"
        return self._dry_run(action, "native_state_ledger_dry_run", True, *counts)

    def _diagram(self) -> list[Node]:
        if "owner" not in self._names:
            return []
        state = self._state()
        nodes = [owner_node(f"Owner, line {state.line}", state)]
        if self._kind:
            is_gone = self._names["target"].is_disposed
            detail = "gone" if is_gone else "attached" if state.is_attached else "detached"
            nodes.append(Node(self._kind, detail, state.is_attached, is_gone))
        return nodes + [Node(name.replace("_", " "), "alive", True) for name in self._engines]

    def _obstacles(self, state: OwnerState | None) -> dict[Verb, str]:
        is_attached = state is not None and state.is_attached
        is_disposed = state is not None and state.dispose_requested
        gone = _NO_TARGET if not self._kind else ""
        if self._kind and self._names["target"].is_disposed:
            gone = f"The {self._kind} is gone."
        unusable = gone or ("" if is_attached else f"The {self._kind} is detached.")
        refusing = ""
        if self._names.get("answer", "allow") != "allow":
            refusing = f"The handler is set to {self._names['answer']}."
        taken = f"The owner is attached to the {self._kind}. Detach it first." * is_attached
        taken = "The owner is disposed. Start a new one." if is_disposed else taken
        no_block = "" if self._blocks and state and not state.is_released else _NO_BLOCK
        found: dict[Verb, str] = {
            "attach_runtime": taken,
            "attach_builder": taken,
            "create_engine": unusable or refusing,
            "allocate": ("" if self._engines else unusable) or refusing,
            "reallocate": no_block or refusing,
            "free": no_block,
            "detach": "" if is_attached else _NOT_ATTACHED,
            "dispose_target": gone,
            "dispose_owner": "The owner is disposed already." * is_disposed,
            "release_engine": "" if self._engines else _NO_ENGINE,
        }
        return {verb: reason for verb, reason in found.items() if reason}

    def situation(self) -> Situation:
        state = self._state() if "owner" in self._names else None
        obstacles = self._obstacles(state)
        # The owner is disposed before its users, because that is the order that needs leases.
        way: list[tuple[Verb, bool]] = [
            ("attach_runtime", not self._kind),
            ("create_engine", not self._count),
            ("allocate", state is not None and state.allocation_count < 2),
            ("dispose_owner", True),
            ("new_owner", state is not None and state.is_released),
            ("dispose_target", True),
            ("release_engine", True),
        ]
        due = (verb for verb, is_due in way if is_due and verb not in obstacles)
        return Situation(self._diagram(), obstacles, next(due, None), self._kind or "runtime")
