"""A child process whose recording is followed: what a worker and a user's program share."""

import contextlib
import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from inspector.capture.channel import Message
from inspector.capture.devices import DeviceSampler
from inspector.capture.scratch import Scratch
from inspector.errors import InputError
from inspector.installation import require_engine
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


class SupervisedProcess(ABC):
    """`steer`, `stop` and `kill` may come from another thread than the one that polls."""

    can_pause = True
    ending_if_saved_early = Outcome.TRUNCATED, "It was saved while it was still running."

    def __init__(self) -> None:
        require_engine()
        self.scratch = Scratch()
        self.status: Message = {}  # the latest value of each key that a worker has sent
        self._devices = DeviceSampler()
        self._kill_at = float("inf")
        self._stop_cause = ""
        self.process: subprocess.Popen[bytes]

    def spawn(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        descriptors: Sequence[int] = (),
        shares_terminal: bool = False,
        folder: str = "",
    ) -> None:
        self._has_own_group = not shares_terminal
        with (self.scratch.path / "log").open("wb") as log:
            # Otherwise in a session of its own, so that Ctrl-C reaches the supervisor alone.
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            try:
                self.process = subprocess.Popen(
                    command,
                    pass_fds=[*descriptors, *(_inherited() if shares_terminal else ())],
                    env=environment,
                    cwd=folder or None,
                    start_new_session=self._has_own_group,
                    **({} if shares_terminal else streams),
                )
            except OSError as error:
                self.scratch.remove()
                raise InputError(f"Cannot run {command[0]}: {error.strerror}.") from error

    @abstractmethod
    def steer(self, command: str, **details: Any) -> None:
        """The commands are pause, step, resume and stop."""

    @abstractmethod
    def poll(self, timeout: float = 0) -> bool:
        """Takes in what has happened, waiting for it this long. True while it runs."""

    @abstractmethod
    def read(self) -> bool:
        """Takes in what has been recorded since the last call. True if there was any."""

    @abstractmethod
    def traces(self) -> TraceSet:
        """What has been read so far, of every process."""

    @abstractmethod
    def finish_all(self) -> TraceSet:
        """The whole trace of every process, once they are gone."""

    @abstractmethod
    def disconnect(self) -> None:
        """Gives up what was needed to follow it, once it has ended."""

    def stop(self, cause: str = "Stopped by the user.", grace: float = _GRACE_SECONDS) -> None:
        """Asks it to stop, and has `poll` kill it if it does not in time."""
        self._stop_cause = self._stop_cause or cause
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        if grace:  # or it might stop in time after all, and give another cause
            self.steer("stop")

    def kill(self) -> None:
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if self._has_own_group else os.kill)(self.process.pid, signal.SIGKILL)

    @property
    def log(self) -> str:
        """The end of what it has printed."""
        with contextlib.suppress(OSError), (self.scratch.path / "log").open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _LOG_BYTES))
            return file.read().decode(errors="replace")
        return ""

    def close(self) -> None:
        self.kill()
        self.process.wait()
        self.disconnect()
        self.scratch.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
