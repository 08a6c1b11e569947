"""The header of a raw recording. native/core/recording_layout.hpp defines its bytes."""

import os
import struct
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from inspector import _reader
from inspector.errors import InputError

MAGIC = b"ALLOCREC"
HEADER_BYTES: int = _reader.HEADER_BYTES  # with the lanes' pages
_FIELDS = struct.Struct("<8sIIqqQiiiI")
_NO_EXIT_STATUS = -(2**31)
_FORKED, _GREW_AFTER_END = 1, 2


class Ending(IntEnum):
    OPEN = 0
    CLOSED = 1
    DISK_FULL = 2
    ABANDONED = 3  # the supervisor was gone


class Header(NamedTuple):
    ending: int
    realtime_ns: int  # both clocks at the recording's time zero
    monotonic_ns: int
    batch_bytes: int
    pid: int
    parent_pid: int
    exit_status: int | None  # negative for a signal that the program handled and then raised
    is_forked: bool
    grew_after_end: bool


def counted_batch_bytes(start_of_file: bytes) -> int:
    return int(_FIELDS.unpack_from(start_of_file)[5])


def read_header(descriptor: int, path: Path) -> Header | None:
    """None while its writer is still making it."""
    data = os.pread(descriptor, _FIELDS.size, 0)
    if len(data) < _FIELDS.size or not data.startswith(MAGIC):
        return None
    _, layout, ending, realtime, monotonic, size, pid, parent, status, flags = _FIELDS.unpack(data)
    if layout != _reader.RECORDING_LAYOUT:
        raise InputError(
            f"{path} is a raw recording of another version of Allocscope. "
            "Open it with that version and save a snapshot file."
        )
    exit_status = None if status == _NO_EXIT_STATUS else status
    pids = max(pid, 0), max(parent, 0)
    marks = bool(flags & _FORKED), bool(flags & _GREW_AFTER_END)
    return Header(ending, realtime, monotonic, size, *pids, exit_status, *marks)
