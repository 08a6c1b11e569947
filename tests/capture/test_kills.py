"""SIGKILL of a worker, of its parent or of the supervisor loses no finished event."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from inspector.trace.opening import open_traces
from inspector.trace.vocabulary import Outcome
from support.cli import COMMAND, is_running, wait_for
from support.programs import PROGRAMS

pytestmark = pytest.mark.verify


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("victim", ["worker", "parent", "supervisor"])
def test_every_finished_event_survives(tmp_path, victim, seed):
    progress, draw = tmp_path / "progress", random.Random(f"{victim} {seed}")
    np.zeros(3, np.int64).tofile(progress)
    flags = ["--keep", "1000"] * (seed % 2)
    command = [sys.executable, PROGRAMS / "counting.py", progress]
    with subprocess.Popen(
        [*COMMAND, "run", "-o", "out.allocs", *flags, "--", *command],
        cwd=tmp_path,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        process_group=0,
    ) as run:
        try:
            pids = dict(map(int, run.stdout.readline().split()) for _ in range(3))
            wait_for(lambda: np.fromfile(progress, np.int64).all())
            time.sleep(draw.uniform(0, 2))
            first = {"worker": pids[1], "parent": pids[0], "supervisor": run.pid}[victim]
            if victim == "supervisor":
                # Left running, the others would notice at their next chunk and stop recording.
                for pid in pids.values():
                    os.kill(pid, signal.SIGSTOP)
            os.kill(first, signal.SIGKILL)
            time.sleep(draw.uniform(0, 0.3))
            for pid in pids.values():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            run.wait(120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, pids.values())))
    [path] = [*tmp_path.glob("out.allocs"), *tmp_path.glob("allocscope/recordings/*/recording")]
    whole = open_traces(path)
    for number, finished in enumerate(np.fromfile(progress, np.int64).tolist()):
        trace = whole.with_pid(pids[number])
        [state] = trace.owner_states()
        assert finished <= state.free_count <= state.allocation_count <= finished + 1
        assert state.peak_live_allocation_bytes == state.allocation_count
        assert trace.info.outcome != Outcome.FINISHED and "damaged" not in trace.cause
