"""The user's own program, with all the processes that it starts."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.analysis.growth.suspects import suspects
from inspector.analysis.processes import is_python
from inspector.capture.command import Command
from inspector.capture.preloading import CaptureOptions, with_library
from inspector.capture.supervisor import SupervisedProcess
from inspector.capture.watcher import Watcher
from inspector.errors import InputError, first_line
from inspector.installation import product_version
from inspector.system.executables import why_not_preloadable
from inspector.system.machine import machine_kind
from inspector.system.processes import describe_exit, reap_children_other_than
from inspector.trace import folder
from inspector.trace.info import Info, Process
from inspector.trace.trace_set import TraceSet
from inspector.trace.vocabulary import Evidence, Outcome

# After the first process has ended, a child that is idle for this long is no longer waited for.
_IDLE_SECONDS = 1.5


class SupervisedProgram(SupervisedProcess):
    can_pause = False

    def __init__(
        self,
        command: Command,
        options: CaptureOptions,
        keep: int | None,
        shares_terminal: bool,
        environment: Mapping[str, str],
        stored: dict[str, Any],
    ) -> None:
        """`stored` goes into each trace, to say how the program was started."""
        super().__init__()
        self.after_poll: Callable[[], None] = lambda: None
        self._command, path = command, self.scratch.recording
        self._has_changed = self._is_shown = self._is_left_running = False
        self._stop_signal: int | None = None
        self._signalled: set[int] = set()
        self._failure = ""
        self._last_activity: tuple[float, object] = 0.0, None
        self._requests: list[Path] = []
        path.mkdir()
        versions = {"Allocscope": product_version()}
        origin_ns, started_at_ns = time.monotonic_ns(), time.time_ns()
        info = Info(
            as_text(command.title),
            Evidence.REAL_RUNTIME,
            program=stored,
            versions=versions,
            machine=machine_kind(),
            started_at_ns=started_at_ns,
        )
        obstacle = why_not_preloadable(command.executable, environment.get("LD_PRELOAD", ""))
        if not obstacle:
            environment = with_library(environment, options, path)
        self.spawn(command.arguments, environment, (), shares_terminal, command.folder)
        first = Process(self.process.pid, os.getpid(), tuple(map(as_text, command.arguments)))
        folder.write_launch(path, folder.Launch(info, origin_ns, first))
        self._watcher = Watcher(path, keep, options.children)
        if obstacle:
            self._watcher.report_unobserved(first, command.executable, obstacle)

    @property
    def unobserved(self) -> list[str]:
        """What is known so far to have gone unobserved."""
        images = self._watcher.reader.images.values()
        return [sentence for image in images for sentence in image.info.unobserved]

    @property
    def remaining_pids(self) -> list[int]:
        """The running processes whose parent is not among them, once the first has ended."""
        running = self._watcher.running if self.process.returncode is not None else {}
        pids = {image.pid for image in running} - {self.process.pid}
        return [i.pid for i, s in running.items() if i.pid in pids and s.parent_pid not in pids]

    def steer(self, command: str, **details: Any) -> None:
        if command == "stop":
            self.pass_signal(signal.SIGINT)

    def pass_signal(self, number: int, reached_own_group: bool = False) -> None:
        """Sends the program a signal, unless it got it too, as one of this process's group."""
        has_ended = self.process.poll() is not None
        if number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):
            # A second request to stop leaves behind what did not obey the first.
            self._is_left_running = has_ended and self._stop_signal is not None
            self._stop_signal = number
        for pid in self.remaining_pids if has_ended else [self.process.pid]:
            with contextlib.suppress(OSError):
                if not reached_own_group or os.getpgid(pid) != os.getpgrp():
                    os.kill(pid, number)
                self._signalled.add(pid)
        if reached_own_group:
            for image in list(self._watcher.running):
                with contextlib.suppress(OSError):
                    if os.getpgid(image.pid) == os.getpgrp():
                        self._signalled.add(image.pid)

    def poll(self, timeout: float = 0) -> bool:
        if self.process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout)
        else:
            time.sleep(min(timeout, 0.02))
        if time.monotonic() >= self._kill_at:
            self.kill()
        if os.getpid() == 1:
            reap_children_other_than(self.process.pid)
        has_ended = self.process.poll() is not None  # asked before looking, so nothing is missed
        self._look()
        self._devices.measure_if_due(image.pid for image in self._watcher.running)
        is_running = not has_ended or self._waits_for_children()
        if is_running:
            self.after_poll()
        return is_running

    def _look(self, is_last: bool = False) -> None:
        """A failure here must not end the program, so it is raised only when that has ended."""
        if not self._failure:
            try:
                self._has_changed |= self._watcher.look(self._is_shown, is_last)
            except (InputError, OSError, MemoryError) as error:
                self._failure = f"The recording could not be followed: {first_line(error)}"

    def _waits_for_children(self) -> bool:
        """A start script may end before its server does, and a daemon leaves its first process."""
        running = self._watcher.running
        if not running or self._is_left_running or self._failure:
            return False
        if self._stop_signal is not None and self.process.returncode == -self._stop_signal:
            for pid in set(self.remaining_pids) - self._signalled:  # a shell passes nothing on
                self._signalled.add(pid)
                with contextlib.suppress(OSError):
                    os.kill(pid, self._stop_signal)
        activity = {image: status.cpu_ticks for image, status in running.items()}
        if activity != self._last_activity[1]:
            self._last_activity = time.monotonic(), activity
        is_active = time.monotonic() - self._last_activity[0] < _IDLE_SECONDS
        return is_active or any(image.is_worth_listing for image in running)

    def kill(self) -> None:
        super().kill()
        if self._stop_cause:
            self._is_left_running = True
            for image in list(self._watcher.running):
                with contextlib.suppress(OSError):
                    os.kill(image.pid, signal.SIGKILL)

    def read(self) -> bool:
        self._is_shown = True
        has_changed, self._has_changed = self._has_changed, False
        return has_changed

    def traces(self) -> TraceSet:
        return self._watcher.reader.traces(self._watcher.resident.rows)

    def ask_for_holders(self) -> None:
        """Only of the Python processes in which something grows, since a search pauses them."""
        traces, running = self.finish_all().traces, {i.pid for i in self._watcher.running}
        pids = [t.pid for t in traces if t.pid in running and is_python(t) and suspects(t)]
        self._requests = [folder.holders_request(self.scratch.recording, pid) for pid in pids]
        for request in self._requests:
            with contextlib.suppress(OSError):  # the save then has no holders
                request.touch()

    @property
    def awaits_holders(self) -> bool:
        return any(request.exists() for request in self._requests)

    def finish_all(self) -> TraceSet:
        """While the program runs, this gives what there is so far."""
        status, watcher = self.process.poll(), self._watcher
        self._look(is_last=status is not None and not watcher.running)
        if self._failure:
            raise InputError(self._failure)
        first = watcher.reader.first
        if status is not None and not (first and (first.is_recorded or first.is_stand_in)):
            watcher.report_unobserved(watcher.reader.launch.first, self._command.executable)
            self._look()
        whole = watcher.reader.finish(watcher.resident.rows, self._ending(status), status)
        return replace(whole, traces=tuple(map(self._devices.added_to, whole.traces)))

    def _ending(self, status: int | None) -> tuple[Outcome, str]:
        if status is None:
            return self.ending_if_saved_early
        is_stop_signal = status in (-signal.SIGINT, -signal.SIGTERM)
        if status == 0 or (is_stop_signal and self._watcher.reader.has_handled_its_signal()):
            return Outcome.FINISHED, ""
        if self._stop_cause or is_stop_signal:
            return Outcome.STOPPED, "Stopped by the user."
        outcome = Outcome.FAILED if status > 0 else Outcome.CRASHED
        return outcome, f"The program {describe_exit(status)}."

    def disconnect(self) -> None:
        self._watcher.running = {}


def as_text(argument: str) -> str:
    """An argument may hold bytes that are not UTF-8."""
    return os.fsencode(argument).decode(errors="replace")
