"""The lifecycle bench, where the user acts on a real owner one step at a time, in a worker."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from inspector.capture.worker import SupervisedWorker
from inspector.runtimes.bench_page import Action, Node
from inspector.trace.info import Info
from inspector.trace.vocabulary import Evidence, Outcome


class Reply(msgspec.Struct, frozen=True):
    """The worker's answer: the state of the bench after `count` actions."""

    count: int = 0
    message: str = ""
    was_refused: bool = False
    script: str = ""
    time_ns: int = 0
    # For each page of the bench, the boxes to draw: the owner first, and then its borrowers.
    diagrams: dict[str, list[Node]] = {}
    result: dict[str, Any] = {}  # of the last dry run


@dataclass(eq=False)
class BenchScript:
    """The actions taken on one bench so far."""

    actions: list[Action] = field(default_factory=list)
    title = "bench"


class BenchProcess(SupervisedWorker):
    can_pause = False
    ending_if_saved_early = Outcome.FINISHED, ""

    def __init__(self) -> None:
        super().__init__(Info("bench", Evidence.SCRIPTED))
        self.actions: list[Action] = []
        self.launch("inspector.learn.bench_worker", {})

    def act(self, action: Action) -> None:
        self.actions.append(action)
        self.steer("act", action=action)

    @property
    def reply(self) -> Reply:
        return msgspec.convert(self.status.get("bench", {}), Reply)
