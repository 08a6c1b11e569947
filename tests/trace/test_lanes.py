"""Owners write their events in separate lanes, and the reader puts them in one order."""

import queue
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inspector import load
from inspector.engine import journal
from inspector.engine.owner import allocate, create_owner
from inspector.engine.state import state_of
from inspector.trace.recording import RecordingReader
from inspector.trace.vocabulary import Kind
from support.recording import recording

MORE_OWNERS_THAN_LANES = 20


def allocated_sizes(trace):
    return trace.events.size[trace.events.kind == Kind.ALLOCATE].tolist()


def test_one_threads_events_keep_their_order_across_owners():
    draw = random.Random(0)
    with recording() as recorded:
        owners = [create_owner(f"owner {index}") for index in range(MORE_OWNERS_THAN_LANES)]
        for size in range(1, 10_000):
            owner = owners[int(draw.expovariate(0.3)) % len(owners)]
            owner.free(allocate(owner, size))
    events = recorded.trace.events
    sizes = events.size[np.isin(events.kind, (Kind.ALLOCATE, Kind.FREE))]
    assert sizes.tolist() == np.repeat(np.arange(1, 10_000), 2).tolist()
    assert (np.diff(events.time) >= 0).all()


def test_blocks_that_other_threads_free_add_up_to_the_native_counters_while_being_read(tmp_path):
    journal.start(tmp_path / "recording")
    reader, handed = RecordingReader(tmp_path / "recording"), queue.SimpleQueue()
    owners = [create_owner(f"owner {index}") for index in range(MORE_OWNERS_THAN_LANES)]

    def work(seed):
        draw = random.Random(seed)
        for _ in range(5000):
            owner = draw.choice(owners)
            handed.put((owner, allocate(owner, draw.randrange(1, 5000))))
            owner, block = handed.get()
            owner.free(block)

    try:
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(work, seed) for seed in range(4)]
            while not all(job.done() for job in jobs):
                reader.read()
    finally:
        journal.stop()
    trace = reader.finish()
    assert trace.complete
    assert list(trace.owner_states()[-len(owners) :]) == [state_of(owner) for owner in owners]
    assert len(allocated_sizes(trace)) == 20_000


@pytest.mark.parametrize("count", [3, 2000])
def test_a_killed_process_loses_nothing_that_was_still_in_a_lane(tmp_path, count):
    program = f"""
import os, sys
from inspector.engine import journal
from inspector.engine.owner import allocate, create_owner
journal.start(sys.argv[1])
owners = [create_owner(name) for name in "abc"]
for size in range(1, {count} + 1):
    allocate(owners[size % 7 % 3], size)
os.kill(os.getpid(), 9)
"""
    ended = subprocess.run([sys.executable, "-c", program, tmp_path / "recording"], check=False)
    assert ended.returncode == -signal.SIGKILL
    assert allocated_sizes(load(tmp_path / "recording")) == list(range(1, count + 1))
