"""Opens any file that holds a trace, going by its content."""

import os
from collections.abc import Callable
from pathlib import Path

from inspector.errors import InputError
from inspector.system.files import open_input
from inspector.trace import recording
from inspector.trace.trace import Trace

_ZIP = b"PK\x03\x04"
_PICKLES = tuple(bytes((0x80, protocol)) for protocol in range(2, 6))
_SUFFIXES = (".allocs", ".pickle", ".pkl")


def _head(path: Path) -> bytes:
    with open_input(path) as file:
        return file.read(64)


def holds_trace(path: Path) -> bool:
    is_known = _head(path).startswith((_ZIP, recording.MAGIC, *_PICKLES))
    return is_known or path.suffix.lower() in _SUFFIXES


def open_trace(path: Path, progress: Callable[[float], None] = lambda _: None) -> Trace:
    head = _head(path)
    try:
        if head.startswith(_ZIP):
            from inspector.trace import snapshot_file  # pyarrow takes a while to import

            return snapshot_file.read(path, progress)
        if head.startswith(recording.MAGIC):
            trace = recording.RecordingReader(path).finish()
            if not trace.event_count:
                raise InputError(f"{path} is a recording with no intact event. Record it again.")
            return trace
        if head.startswith(_PICKLES):
            from inspector.trace import torch

            return torch.read(path, progress)
    except MemoryError:
        raise InputError(f"There is not enough memory to open {path}.") from None
    what = "is not a snapshot file or a PyTorch snapshot" if head else "is empty"
    raise InputError(f"{path} {what}. Make one with: allocscope record WORKLOAD -o FILE")


def load(path: str | os.PathLike[str]) -> Trace:
    """The trace in a snapshot file or a PyTorch snapshot. Raises InputError if it is unusable."""
    return open_trace(Path(path).expanduser())
