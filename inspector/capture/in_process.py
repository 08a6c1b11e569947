"""Records the process that it runs in: a block of the user's code, or their whole program."""

import atexit
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inspector import _native
from inspector.capture.probe import finder
from inspector.capture.probe.hooking import hooked
from inspector.capture.scratch import Scratch
from inspector.engine import journal
from inspector.errors import first_line
from inspector.runtimes.observing.recording import Recording
from inspector.system.files import check_writable
from inspector.system.processes import children_usage
from inspector.trace.vocabulary import Evidence, Outcome


@contextlib.contextmanager
def _recording(path: Path, title: str, program: Recording, takes_numpy: bool) -> Iterator[None]:
    # The evidence becomes `real-runtime` when a runtime's hooks first see it at work.
    journal.start(path, title=title, evidence=Evidence.SCRIPTED)
    before = children_usage()

    def mention_children() -> None:
        if children_usage() != before:
            journal.remark("The program started other processes, whose memory is not seen.")

    program.before_stop.append(mention_children)
    with hooked(program, takes_numpy):
        yield


@contextlib.contextmanager
def record(
    path: str | os.PathLike[str], *, numpy: bool = False, stacks: bool = False
) -> Iterator[None]:
    """Records every owner and runtime in this process during a `with` block, to a snapshot file.

    The file is written also when the block raises. `numpy` adds NumPy's arrays, and `stacks` makes
    each allocation's Python stack its site.
    """
    target = Path(path).expanduser().absolute()
    check_writable(target)
    if (folder := finder.supervised_folder()) and journal.is_recording():
        with _copied_to(target, Path(folder, "recording")):
            yield
        return
    scratch, process = Scratch(), os.getpid()
    try:
        with _recording(scratch.recording, target.stem, Recording(stacks, scratch.path), numpy):
            try:
                yield
            except KeyboardInterrupt:
                journal.describe(outcome=Outcome.STOPPED, cause="Stopped by the user.")
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {first_line(error)}"
                journal.describe(outcome=Outcome.FAILED, cause=cause)
                raise
    finally:
        if os.getpid() == process:  # a forked child leaves the block too
            _save(scratch, target)


@contextlib.contextmanager
def _copied_to(target: Path, source: Path) -> Iterator[None]:
    """Under `allocscope run` the process has its recording already, so the block gets a copy."""
    process = os.getpid()
    try:
        yield
    finally:
        if os.getpid() == process:
            from inspector.trace import snapshot_file
            from inspector.trace.recording import RecordingReader

            trace = RecordingReader(source).finish(Outcome.FINISHED, "")
            snapshot_file.save(trace, target)


def _save(scratch: Scratch, target: Path) -> None:
    from inspector.trace import snapshot_file
    from inspector.trace.recording import RecordingReader

    try:
        if scratch.recording.exists():
            snapshot_file.save(RecordingReader(scratch.recording).finish(), target)
    except BaseException as error:
        error.add_note(f"The recording is kept as {scratch.recording}")
        scratch.keep()
        raise
    scratch.remove()


def record_until_exit(task: dict[str, Any]) -> None:
    """For `allocscope run`. It ends after the program's own exit handlers and threads."""
    os.set_inheritable(task["descriptor"], False)
    _native.exit_on_hangup(task["descriptor"])
    path, before = Path(task["path"]), children_usage()
    journal.start(path, title=task["title"], evidence=Evidence.SCRIPTED)

    def end_recording() -> None:
        if children_usage() != before:
            journal.remark("The program started other processes, whose memory is not seen.")
        journal.stop()

    atexit.register(end_recording)
    start = Path(finder.__file__).with_name("start.py")
    given = {"NUMPY": task["numpy"], "STACKS": task["stacks"], "RECORDING_FOLDER": str(path.parent)}
    given |= {"end_recording": end_recording, "unobserved": journal.unobserved}
    exec(compile(start.read_bytes(), start, "exec"), given | {"__file__": str(start)})
