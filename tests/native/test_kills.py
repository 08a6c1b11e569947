"""A recording against its writer's own count of finished calls, after a SIGKILL."""

import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import inspector
from inspector.trace.vocabulary import Kind
from support.hosts import compile_host


def kill_after(delay, victim, recording, threads):
    """How many calls had returned on each thread."""
    progress = recording.with_name("progress")
    np.zeros(threads, np.int64).tofile(progress)
    command = [victim, recording, progress, str(threads)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            time.sleep(delay)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    return np.fromfile(progress, np.int64)


@pytest.mark.parametrize("kills", [5, pytest.param(200, marks=pytest.mark.verify)])
def test_every_finished_event_survives_a_kill_at_a_random_moment(kills, tmp_path):
    victim = compile_host(Path(__file__).with_name("victim.cpp"), tmp_path, "-O1")
    recording, draw, total = tmp_path / "recording", random.Random(kills), 0
    for _ in range(kills):
        finished = kill_after(draw.uniform(0, 0.05), victim, recording, draw.randint(1, 4))
        trace = inspector.load(recording)
        assert not trace.complete and "died" in trace.cause
        events = trace.events
        is_call = np.isin(events.kind, (Kind.ALLOCATE, Kind.FREE))
        for owner, count in enumerate(finished, 1):
            rows = np.flatnonzero(is_call & (events.owner == owner))
            assert count <= len(rows) <= count + 1  # a call may be recorded and not yet return
            order = np.arange(len(rows))
            assert np.array_equal(events.kind[rows], np.where(order % 2, Kind.FREE, Kind.ALLOCATE))
            assert np.array_equal(events.size[rows], 1 + order // 2 % 4093)
        total += finished.sum()
    assert total > 0
    print(f"{kills} kills, {total:,} finished events, none lost")
