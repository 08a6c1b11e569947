"""The bench's worker process."""

from pathlib import Path

import msgspec

from inspector.engine import journal
from inspector.errors import InputError
from inspector.learn.bench import Reply
from inspector.runtimes.bench_page import Action, RuleError, Script
from inspector.runtimes.ort.bench import OrtPage
from inspector.runtimes.tensorrt.bench import TensorRtPage
from inspector.trace.vocabulary import Evidence, Outcome
from inspector.workloads.worker import connect


def main() -> None:
    with connect() as channel:
        task = channel.receive(None) or {}
        script, count = Script(), 0
        tensorrt, ort = TensorRtPage(script), OrtPage(script)
        script.names["inspector"].GpuAllocatorOwner  # noqa: B018 (imported before the trace starts)
        journal.start(Path(task["path"]), title="bench", evidence=Evidence.SCRIPTED)
        channel.send(phase="Bench")
        while (message := channel.receive(None)) and message["command"] == "act":
            action, was_refused = msgspec.convert(message["action"], Action), False
            with journal.marked(action.do.replace("_", " ")):
                try:
                    text = getattr(tensorrt if hasattr(tensorrt, action.do) else ort, action.do)(
                        action
                    )
                except (RuleError, InputError) as error:
                    text, was_refused = str(error), True
                time = journal.now()
            count += 1
            diagrams = {"TensorRT": tensorrt.diagram(), "OrtAllocator": ort.diagram()}
            channel.send(
                bench=Reply(count, text, was_refused, script.text, time, diagrams, tensorrt.result)
            )
        journal.stop()
        channel.send(outcome=Outcome.FINISHED, cause="")


if __name__ == "__main__":
    main()
