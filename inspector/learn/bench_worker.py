"""The bench's worker process."""

from pathlib import Path

import msgspec

import inspector
from inspector.engine import journal
from inspector.learn.bench import Bench
from inspector.runtimes.bench_page import Action
from inspector.trace.vocabulary import Evidence, Outcome
from inspector.workloads.worker import connect


def main() -> None:
    with connect() as channel:
        task = channel.receive(None) or {}
        bench = Bench()
        inspector.GpuAllocatorOwner  # noqa: B018 (imported before the trace starts)
        journal.start(Path(task["path"]), title="bench", evidence=Evidence.SCRIPTED)
        channel.send(phase="Bench")
        while (message := channel.receive(None)) and message["command"] == "act":
            action = msgspec.convert(message["action"], Action)
            with journal.marked(action.do.replace("_", " ")):
                reply = bench.act(action)
            channel.send(bench=reply)
        journal.stop()
        channel.send(outcome=Outcome.FINISHED, cause="")


if __name__ == "__main__":
    main()
