"""The lifecycle bench, where the user acts on a real owner one step at a time, in a worker."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from inspector.capture.worker import SupervisedWorker
from inspector.errors import InputError
from inspector.learn.bench_actions import ORT, TENSORRT
from inspector.learn.steps import spaced_by_step
from inspector.runtimes.bench_page import Action, RuleError, Script, Situation
from inspector.runtimes.ort.bench import OrtPage
from inspector.runtimes.tensorrt.bench import TensorRtPage
from inspector.trace.info import STEP_NS, Info
from inspector.trace.trace_set import TraceSet
from inspector.trace.vocabulary import Evidence, Outcome


class Reply(msgspec.Struct, frozen=True):
    """The worker's answer: the state of the bench after `count` actions."""

    count: int = 0
    message: str = ""
    was_refused: bool = False
    script: str = ""
    situations: dict[str, Situation] = {}  # by page
    result: dict[str, Any] = {}  # of the last dry run


class Bench:
    """Performs actions in this process. It loads the engine only when an action needs it."""

    def __init__(self) -> None:
        self._script, self._count = Script(), 0
        self._tensorrt, self._ort = TensorRtPage(self._script), OrtPage(self._script)

    def reply(self, message: str = "", was_refused: bool = False) -> Reply:
        situations = {TENSORRT: self._tensorrt.situation(), ORT: self._ort.situation()}
        script, result = self._script.text, self._tensorrt.result
        return Reply(self._count, message, was_refused, script, situations, result)

    def act(self, action: Action) -> Reply:
        self._count += 1
        page = self._tensorrt if hasattr(self._tensorrt, action.do) else self._ort
        try:
            return self.reply(getattr(page, action.do)(action))
        except (RuleError, InputError) as error:
            return self.reply(str(error), was_refused=True)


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
        self._steps_read = 0
        self.launch("inspector.learn.bench_worker", {})

    def act(self, action: Action) -> None:
        self.actions.append(action)
        self.steer("act", action=action)

    def read(self) -> bool:
        """Between actions only samples of the process arrive, and they change no picture."""
        return super().read() and self._steps_read < len(self.actions)

    def traces(self) -> TraceSet:
        trace = spaced_by_step(super().traces().main)
        self._steps_read = trace.end_time // STEP_NS
        return TraceSet.of(trace)

    def finish_all(self) -> TraceSet:
        return TraceSet.of(spaced_by_step(super().finish_all().main))

    @property
    def reply(self) -> Reply:
        return msgspec.convert(self.status.get("bench", {}), Reply)
