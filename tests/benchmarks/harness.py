"""What the benchmarks share: the churn's programs and files, and interleaved repeats."""

import functools
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from support.cli import COMMAND
from support.hosts import compile_host

HERE = Path(__file__).parent
_MEMRAY = """
import ctypes, sys, memray
churn = ctypes.CDLL(sys.argv[1]).churn
churn.restype = ctypes.c_long
with memray.Tracker(destination=memray.FileDestination(sys.argv[4], overwrite=True)):
    took = churn(ctypes.c_long(int(sys.argv[2])), int(sys.argv[3]), 0)
print("took", took)
"""


@dataclass(frozen=True)
class Figure:
    name: str
    ours: str
    peers: str
    target: str
    is_met: bool | None  # None where it could not be measured, or has no target


def output(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, f"{command[:2]} failed: {result.stderr}{result.stdout}"
    return result.stdout


def python(code, *arguments):
    return output(sys.executable, "-P", "-c", code, *arguments)


def wall_seconds(*command):
    start = time.perf_counter()
    output(*command)
    return time.perf_counter() - start


class Bench:
    def __init__(self, folder, repeats, pairs):
        self.folder, self.repeats, self.pairs = folder, repeats, pairs

    def medians(self, **contenders):
        """They take turns, so that a slow spell hits all alike."""
        rounds = [{name: run() for name, run in contenders.items()} for _ in range(self.repeats)]
        return {name: statistics.median(each[name] for each in rounds) for name in contenders}

    @functools.cached_property
    def program(self):
        return compile_host(HERE / "churn.c", self.folder, "-O2")

    @functools.cached_property
    def library(self):
        (self.folder / "library").mkdir()
        return compile_host(HERE / "churn.c", self.folder / "library", "-O2", "-shared", "-fPIC")

    def churn(self, tool, threads=1, pairs=None):
        """Nanoseconds. The tool's file is left as `tool` in the folder."""
        path, pairs = self.folder / tool, pairs or self.pairs
        for old in self.folder.glob(f"{tool}*"):
            old.unlink()
        if tool == "memray":
            text = python(_MEMRAY, self.library, pairs, threads, path)
        else:
            before = ["heaptrack", "-o", path] if tool == "heaptrack" else []
            text = output(*before, self.program, pairs, threads, *[path] * (tool == "recording"))
        return int(re.search(r"took (\d+)", text)[1])

    def snapshot(self, times=1):
        """A snapshot file of the churn, or of one so many times as long."""
        path = self.folder / f"snapshot-{times}.allocs"
        if not path.exists():
            self.churn("recording", pairs=self.pairs * times)
            output(*COMMAND, "export", self.folder / "recording", "-o", path)
            (self.folder / "recording").unlink()
        return path
