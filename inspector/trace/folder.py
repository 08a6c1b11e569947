"""The folder in which a program's processes are recorded. It is private, like the recordings.

launch.json            how the program was started
PID-NS.recording       one for each process after each fork and exec; NS is CLOCK_MONOTONIC
PID-NS.unobserved      written by the supervisor, in place of a recording that is missing
PID.signal             a symbolic link to the number of the signal that killed the process
PID.holders            asks the process to look for holders, which removes it when it has
memory                 the rows of `TraceSet.memory`
"""

import contextlib
import time
from pathlib import Path

import msgspec
import numpy as np

from inspector.errors import InputError, first_line
from inspector.trace.columns import MEMORY, Table
from inspector.trace.info import Info, Process

LAUNCH = "launch.json"
RECORDING, UNOBSERVED = "recording", "unobserved"
_MEMORY = "memory"


class Launch(msgspec.Struct, frozen=True):
    info: Info  # what the traces of all the processes have in common
    origin_ns: int  # CLOCK_MONOTONIC at time zero
    first: Process


class Unobserved(msgspec.Struct, frozen=True):
    process: Process
    cause: str


def _write(path: Path, data: bytes) -> None:
    partial = path.with_name(f"{path.name}.part")
    partial.write_bytes(data)
    partial.replace(path)


def write_launch(folder: Path, launch: Launch) -> None:
    _write(folder / LAUNCH, msgspec.json.encode(launch))


def read_launch(folder: Path) -> Launch:
    try:
        return msgspec.json.decode((folder / LAUNCH).read_bytes(), type=Launch)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} holds no usable recording: {first_line(error)}") from error


def write_unobserved(folder: Path, unobserved: Unobserved) -> None:
    name = f"{unobserved.process.pid}-{time.monotonic_ns()}.{UNOBSERVED}"
    _write(folder / name, msgspec.json.encode(unobserved))


def read_unobserved(path: Path) -> Unobserved:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Unobserved)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {first_line(error)}") from error


def signal_link(folder: Path, pid: int) -> Path:
    return folder / f"{pid}.signal"


def holders_request(folder: Path, pid: int) -> Path:
    return folder / f"{pid}.holders"


def killing_signal(folder: Path, pid: int) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        number = int(signal_link(folder, pid).readlink().name)
        return number if 0 < number <= 64 else None
    return None


def append_memory(folder: Path, rows: Table) -> None:
    with (folder / _MEMORY).open("ab") as file:
        file.write(rows.tobytes())


def write_memory(folder: Path, rows: Table) -> None:
    _write(folder / _MEMORY, rows.tobytes())


def read_memory(folder: Path) -> Table:
    path = folder / _MEMORY
    data = path.read_bytes() if path.exists() else b""
    return np.frombuffer(data, MEMORY, len(data) // MEMORY.itemsize)
