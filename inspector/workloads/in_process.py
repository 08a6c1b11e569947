"""Records a block of the user's own code."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from inspector.engine import journal
from inspector.errors import first_line
from inspector.system import Scratch, check_writable
from inspector.trace.vocabulary import Evidence, Outcome


@contextlib.contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[None]:
    """Records every owner in this process during a `with` block, and saves a snapshot file.

    The file is written also when the block raises.
    """
    target = Path(path).expanduser().absolute()
    check_writable(target)
    scratch, process = Scratch(), os.getpid()
    try:
        journal.start(scratch.recording, title=target.stem, evidence=Evidence.SCRIPTED)
    except BaseException:
        scratch.remove()
        raise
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
            journal.JOURNAL.stop()
            _save(scratch, target)


def _save(scratch: Scratch, target: Path) -> None:
    from inspector.trace import snapshot_file
    from inspector.trace.recording import RecordingReader

    try:
        snapshot_file.save(RecordingReader(scratch.recording).finish(), target)
    except BaseException as error:
        error.add_note(f"The recording is kept as {scratch.recording}")
        scratch.keep()
        raise
    scratch.remove()
