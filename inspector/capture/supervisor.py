"""Starts a worker, steers it and follows its recording."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from inspector.capture.channel import Channel, Message
from inspector.capture.retention import BoundedReader, bounded
from inspector.capture.scratch import Scratch
from inspector.errors import InputError
from inspector.installation import require_engine
from inspector.system.processes import describe_exit
from inspector.trace.info import Info
from inspector.trace.recording import Reader, RecordingReader
from inspector.trace.trace import Trace
from inspector.trace.trace_set import TraceSet
from inspector.trace.vocabulary import Outcome

_GRACE_SECONDS = 2.0
_LOG_BYTES = 1 << 18


def _inherited() -> Iterator[int]:
    """The descriptors that this process was given, as by a shell's `3<file` or `<(command)`."""
    for path in list(Path("/proc/self/fd").glob("*")):
        with contextlib.suppress(OSError):
            if int(path.name) > 2 and os.get_inheritable(int(path.name)):
                yield int(path.name)


class SupervisedProcess:
    """One child process and its recording. `steer` and `stop` may come from another thread."""

    can_pause = True
    ending_if_saved_early = Outcome.TRUNCATED, "It was saved while it was still running."

    def __init__(self, info: Info) -> None:
        require_engine()
        self.scratch = Scratch()
        self.reader: Reader = RecordingReader(self.scratch.recording, info)
        self.status: Message = {}  # the latest value of each key that the worker has sent
        self._kill_at: float | None = None
        self._stop_cause = ""
        self.process: subprocess.Popen[bytes]

    @contextlib.contextmanager
    def connect(self) -> Iterator[int]:
        """Opens the channel, and gives the descriptor of the child's end."""
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs:
            yield theirs.fileno()

    def spawn(
        self,
        command: list[str],
        descriptor: int,
        environment: Mapping[str, str],
        shares_terminal: bool = False,
    ) -> None:
        self._has_own_group = not shares_terminal
        with (self.scratch.path / "log").open("wb") as log:
            # Otherwise in a session of its own, so that Ctrl-C reaches the supervisor alone.
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                command,
                pass_fds=[descriptor, *(_inherited() if shares_terminal else ())],
                env={**os.environ, **environment},
                start_new_session=self._has_own_group,
                **({} if shares_terminal else streams),
            )

    def launch(self, module: str, task: Message, environment: Mapping[str, str] = {}) -> None:
        """Starts `module` as the worker, and hands it its task."""
        with self.connect() as descriptor:
            command = [sys.executable, "-P", "-u", "-m", module, str(descriptor)]
            self.spawn(command, descriptor, environment)
        self.channel.send(path=str(self.scratch.recording), **task)

    def keep_latest(self, count: int | None) -> None:
        """Bounds the recording. From now on `drain` must be called while it runs."""
        self.reader = bounded(RecordingReader(self.scratch.recording, self.reader.info), count)

    def drain(self) -> None:
        """Lets a bounded recording drop what it no longer keeps."""
        if isinstance(self.reader, BoundedReader):
            self.reader.read()

    def steer(self, command: str, **details: Any) -> None:
        self.channel.send(command=command, **details)

    def stop(self, cause: str = "Stopped by the user.", grace: float = _GRACE_SECONDS) -> None:
        """Asks the worker to stop, and has `poll` kill it if it does not in time."""
        self._stop_cause = self._stop_cause or cause
        self._kill_at = min(self._kill_at or float("inf"), time.monotonic() + grace)
        if grace:  # or the worker might stop in time after all, and give another cause
            self.steer("stop")

    def poll(self, timeout: float = 0) -> bool:
        """Takes in messages, waiting for one this long. True while the worker lives."""
        is_alive = self.process.poll() is None
        if is_alive and self.channel.is_closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout)
        while message := self.channel.receive(timeout if is_alive else 0):
            self.status |= message
            timeout = 0
        if self._kill_at is not None and time.monotonic() >= self._kill_at:
            self.kill()
        return is_alive

    def wait(self, timeout: float | None = None) -> bool:
        """False if the worker was still running after `timeout`, and was killed."""
        deadline = time.monotonic() + (timeout or float("inf"))
        while self.poll(0.05):
            self.drain()
            if time.monotonic() > deadline:
                self.stop(f"No end after {timeout:g} s, so the worker was killed.", grace=0)
        return time.monotonic() <= deadline or not self._stop_cause

    def kill(self) -> None:
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if self._has_own_group else os.kill)(self.process.pid, signal.SIGKILL)

    @property
    def log(self) -> str:
        """The end of what the worker has printed."""
        with contextlib.suppress(OSError), (self.scratch.path / "log").open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _LOG_BYTES))
            return file.read().decode(errors="replace")
        return ""

    def ending(self) -> tuple[Outcome, str]:
        if "outcome" in self.status:
            return Outcome(self.status["outcome"]), self.status["cause"]
        if self._stop_cause:
            return Outcome.STOPPED, self._stop_cause
        phase = f" in the phase {self.status['phase']!r}" if "phase" in self.status else ""
        where = "" if "done" in self.status else phase
        return Outcome.CRASHED, f"The worker {describe_exit(self.process.wait())}{where}."

    def read(self) -> bool:
        """Takes in what has been recorded since the last call. True if there was any."""
        return self.reader.read()

    def traces(self) -> TraceSet:
        """What has been read so far, of every process."""
        return TraceSet.of(self.reader.trace())

    def finish_all(self) -> TraceSet:
        """The whole trace of every process, once they are gone."""
        return TraceSet.of(self.finish())

    def finish(self) -> Trace:
        """The whole trace, once the worker is gone. Raises InputError if its input was bad."""
        if "bad_input" in self.status:
            raise InputError(self.status["bad_input"])
        return self.reader.finish(*self.ending())

    def close(self) -> None:
        self.kill()
        self.process.wait()
        self.channel.close()
        self.scratch.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
