"""A window that stays open all day must not grow with the runs that it has closed."""

import ctypes
import gc
import os
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication

from inspector.ui.common.dialogs import Button

ENDLESS = 'runtime = "synthetic"\nruns = 100000\nsettings = { interval_ms = 5, allocations = 500 }'
CYCLES = 500
# Imports and glyph caches fill up during these, which are counted among the cycles.
WARM_UP = 50
# For malloc's and Python's part-filled pages. A leak of 10 KB a cycle exceeds it.
MEMORY_SLACK = 4 << 20
HEAP_SLACK = 1 << 20  # of blocks in use, which is 2.3 KB a cycle
M_TRIM_THRESHOLD = -1
LIBC = ctypes.CDLL(None)


class MallocInfo(ctypes.Structure):
    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in names.split()]


@dataclass(frozen=True)
class Footprint:
    resident_bytes: int
    heap_bytes: int
    python_objects: int
    qt_objects: int
    threads: int
    descriptors: int
    files: int


def count(folder):
    return len(list(Path(folder).iterdir()))


def fill_numpys_cache():
    """NumPy keeps up to 7 freed blocks of each size under 1 KiB, and meets new sizes slowly."""
    for size in range(1, 1024):
        blocks = [np.ones(size, np.uint8) for _ in range(7)]
        blocks.clear()


def grow_pythons_string_table():
    """Its table of interned strings doubles once, when enough of them have come and gone."""
    for number in range(200_000):
        sys.intern(f"brief {number}")


def footprint(user):
    fill_numpys_cache()
    grow_pythons_string_table()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    # The selection pane keeps its last text, whose tables depend on where that run was stopped.
    qt_objects = sum(not it.inherits("QTextTable") for it in user.window.findChildren(QObject))
    gc.collect()
    LIBC.malloc_trim(0)
    LIBC.mallinfo2.restype = MallocInfo
    heap = LIBC.mallinfo2()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    # The window's pool starts its threads as it first needs them, which may be in any cycle.
    pooled = sum(thread.name.startswith("allocscope_") for thread in threading.enumerate())
    assert pooled <= 4
    return Footprint(
        resident_bytes=pages * os.sysconf("SC_PAGESIZE"),
        heap_bytes=heap.uordblks + heap.hblkhd,
        python_objects=len(gc.get_objects()),
        qt_objects=qt_objects,
        threads=count("/proc/self/task") - pooled,
        descriptors=count("/proc/self/fd"),
        files=len(list(user.folder.rglob("*"))),
    )


def run_stop_and_close(user):
    user.press("run")
    user.until(lambda: user.trace and len(user.trace.born) > 100)
    user.press("stop")
    user.wait()
    close(user)


def close(user):
    if user.workspace.current.would_be_lost:
        user.will_answer(Button.Discard)
    user.window.commands.actions["close"].trigger()
    user.settle()
    assert not user.workspace.entries


@pytest.mark.verify
@pytest.mark.timeout(1800)
def test_500_run_stop_and_close_cycles_leave_nothing_behind(user, monkeypatch):
    # By default a thread's arena keeps up to 64 MiB free at its end, which malloc_trim leaves.
    LIBC.mallopt(M_TRIM_THRESHOLD, 128 << 10)
    (temporary := user.folder / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (user.folder / "endless.toml").write_text(ENDLESS)
    user.window.files.open(str(user.folder / "endless.toml"))
    user.until(lambda: user.trace)
    user.press("stop")
    user.wait()
    close(user)

    for _ in range(WARM_UP):
        run_stop_and_close(user)
    before = footprint(user)
    for _ in range(CYCLES - WARM_UP):
        run_stop_and_close(user)
    after = footprint(user)

    print(f"after {WARM_UP}: {before}\nafter {CYCLES}: {after}")
    assert after.threads <= before.threads
    assert after.descriptors <= before.descriptors
    assert after.files <= before.files
    assert after.qt_objects <= before.qt_objects
    assert after.python_objects - before.python_objects < CYCLES - WARM_UP  # under one a cycle
    assert after.heap_bytes - before.heap_bytes < HEAP_SLACK
    assert after.resident_bytes - before.resident_bytes < MEMORY_SLACK
