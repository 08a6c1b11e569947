"""The worker process. It loads the engine and a runtime, so that a crash ends only the worker."""

import contextlib
import re
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from inspector import _native, runtimes
from inspector.capture.channel import Channel, Message
from inspector.engine import journal, library
from inspector.engine.policy import Policy
from inspector.errors import InputError, first_line
from inspector.runtimes.job import Job, StoppedError
from inspector.runtimes.modes import combine
from inspector.trace.vocabulary import Outcome
from inspector.workloads.workload import Workload

_PROGRESS_INTERVAL = 0.02


class Steering:
    """Pause, step and stop, which take effect between phases."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._is_paused = False
        self._last_progress = 0.0

    def wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while message := self._channel.receive(
            None if self._is_paused else max(0, until - time.monotonic())
        ):
            if message["command"] == "stop":
                raise StoppedError
            self._is_paused = message["command"] != "resume"
            if message["command"] == "step":
                return

    def send(self, **message: Any) -> None:
        if "done" in message and not self._is_paused:
            if time.monotonic() - self._last_progress < _PROGRESS_INTERVAL:
                return
            self._last_progress = time.monotonic()
        self._channel.send(**message)


def _explain(error: Exception) -> str:
    """A runtime's error, without the codes and source locations around its cause."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", first_line(error, 4000))
    text = re.sub(r"/\S+\.(?:cc|h|cpp):\d+ .*?\)(?: const)?(?: \[with .*?\])? (?=[A-Z])", "", text)
    node = re.match(r".*while running (\S+) node\. Name:'(.*?)' Status Message: (.*)", text)
    return first_line(Exception(f"In the {node[1]} node {node[2]!r}: {node[3]}" if node else text))


def job_for(workload: Workload, steering: Steering, recording: Path) -> Job:
    runtime = runtimes.find(workload.runtime)
    return Job(
        runtime=runtime,
        title=workload.title,
        model=workload.model,
        inputs=workload.input_shapes,
        threads=workload.threads,
        line=workload.line,
        backend=workload.backend,
        pool=workload.pool,
        policy=Policy(workload.budget, workload.largest_request, workload.fail_at),
        settings=runtime.values(workload.settings),
        modes=combine(workload.modes),
        description=msgspec.to_builtins(workload),
        recording=recording,
        steering=steering,
    )


def _perform(task: Message, channel: Channel) -> None:
    job = job_for(
        msgspec.convert(task["workload"], Workload), Steering(channel), Path(task["path"])
    )
    job.runtime.require()
    try:
        driver = import_module(job.runtime.driver)
    except ImportError as error:
        raise InputError(f"{job.runtime.title} does not import: {first_line(error)}") from error
    if task["kind"] == "inputs":
        channel.send(inputs=driver.inputs(job))
        return
    job.fingerprints = {} if task.get("fingerprints") else None
    try:
        driver.run(job)
    finally:
        channel.send(outputs=job.fingerprints or {})
    if job.first_failure is not None:
        raise job.first_failure


@contextlib.contextmanager
def connect() -> Iterator[Channel]:
    """Opens the channel to the supervisor. This process exits when the other end closes."""
    descriptor = int(sys.argv[1])
    _native.exit_on_hangup(descriptor)
    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    try:
        yield Channel(connection)
    finally:
        connection.detach()  # keep it open until exit, or it would look as if the peer had gone


def _serve(channel: Channel) -> None:
    outcome, cause = Outcome.FINISHED, ""
    try:
        _perform(channel.receive(None) or {}, channel)
    except StoppedError:
        outcome, cause = Outcome.STOPPED, "Stopped by the user."
    except InputError as error:
        outcome, cause = Outcome.FAILED, str(error)
        channel.send(bad_input=library.encode(cause).decode())
    except Exception as error:
        traceback.print_exc()
        outcome, cause = Outcome.FAILED, _explain(error)
    journal.describe(outcome=outcome, cause=cause)
    journal.stop()
    channel.send(outcome=outcome, cause=library.encode(cause).decode())


if __name__ == "__main__":
    with connect() as _channel:
        _serve(_channel)
