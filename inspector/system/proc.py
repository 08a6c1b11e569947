"""What /proc says about other processes. Any of them may end at any moment."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_ROLLUP = re.compile(rb"^Rss: +(\d+) kB\nPss: +(\d+) kB", re.MULTILINE)


class Running(NamedTuple):
    parent_pid: int
    rss_bytes: int
    start_ticks: int  # with the pid, this tells a process from a later one that reuses its pid
    cpu_ticks: int


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return b""


def running(pid: int) -> Running | None:
    """None if the process has ended, even if its parent has not yet collected its status."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    # A process whose main thread alone has ended also shows as a zombie.
    if len(fields) < 22 or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    cpu_ticks = int(fields[11]) + int(fields[12])
    return Running(int(fields[1]), int(fields[21]) * _PAGE_BYTES, int(fields[19]), cpu_ticks)


def is_zombie(pid: int) -> bool:
    return _read(pid, "stat").rpartition(b")")[2].startswith(b" Z")


def has_pending_signal(pid: int, number: int) -> bool:
    match = re.search(rb"^ShdPnd:\s*(\w+)", _read(pid, "status"), re.MULTILINE)
    return bool(match and int(match[1], 16) >> (number - 1) & 1)


def with_descendants(pids: Iterable[int]) -> dict[int, Running]:
    """Those of these processes that are running, and all that descend from them."""
    numbers = (int(name) for name in os.listdir("/proc") if name.isdigit())  # noqa: PTH208
    everyone = {pid: status for pid in numbers if (status := running(pid))}
    children: dict[int, list[int]] = {}
    for pid, status in everyone.items():
        children.setdefault(status.parent_pid, []).append(pid)
    found, waiting = {}, [pid for pid in pids if pid in everyone]
    while waiting:
        if (pid := waiting.pop()) not in found:
            found[pid] = everyone[pid]
            waiting += children.get(pid, [])
    return found


def rss_and_pss(pid: int) -> tuple[int, int] | None:
    """In bytes. This is slow, because the kernel visits every page."""
    match = _ROLLUP.search(_read(pid, "smaps_rollup"))
    return (int(match[1]) << 10, int(match[2]) << 10) if match else None


def command_of(pid: int) -> tuple[str, ...]:
    text = _read(pid, "cmdline")[: 16 << 10].rstrip(b"\0").decode(errors="replace")
    return tuple(text.split("\0")) if text else ()


def maps_file(pid: int, part_of_path: str) -> bool:
    return os.fsencode(part_of_path) in _read(pid, "maps")


def lacks_mapping(pid: int, folder: Path) -> bool:
    """Whether it is known that the process maps no file from this folder."""
    mappings = _read(pid, "maps")
    return bool(mappings) and os.fsencode(folder.resolve()) not in mappings


def environment_at_start() -> dict[str, str]:
    """This process's, before Python or a library changed it."""
    entries = (os.fsdecode(entry) for entry in _read(os.getpid(), "environ").split(b"\0"))
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
