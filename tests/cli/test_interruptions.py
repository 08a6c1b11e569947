"""`record` when its worker, or it itself, is ended from outside."""

import os
import signal

import pytest

from inspector import load
from inspector.trace.recording import RecordingReader
from support.cli import children_of, is_running, start, wait_for


class Endless:
    """A `record` that has got some way into a workload without an end."""

    def __init__(self, folder):
        self.output, self.cache = folder / "a.allocs", folder / "cache"
        flags = ["--runs", 10**6, "--set", "allocations=100", "-o", self.output]
        self.process = start("record", "synthetic", *flags, env={"XDG_CACHE_HOME": str(self.cache)})

    def wait_until_busy(self):
        self._reader = RecordingReader(wait_for(self.recordings)[0])
        self.seen = wait_for(self._allocations)
        [self.worker] = children_of(self.process.pid)

    def _allocations(self):
        self._reader.read()
        return len(self._reader.trace().born)

    def recordings(self):
        return list(self.cache.glob("allocscope/recordings/*/recording"))

    def check_saved(self, cause):
        _, errors = self.process.communicate()
        trace = load(self.output)
        assert (self.process.returncode, trace.complete) == (1, False)
        assert cause in trace.cause
        assert trace.cause in errors
        assert trace.owner_states()[0].allocation_count >= self.seen
        assert not is_running(self.worker)
        assert not self.recordings()


@pytest.fixture
def endless(tmp_path):
    run = Endless(tmp_path)
    with run.process:
        try:
            run.wait_until_busy()
            yield run
        finally:
            run.process.kill()


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV"])
def test_a_dead_workers_events_are_saved_with_the_cause(endless, name):
    os.kill(endless.worker, signal.Signals[name])
    endless.check_saved(name)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_saves_what_there_is(endless, name):
    os.killpg(endless.process.pid, signal.Signals[name])
    endless.check_saved("Stopped")


def test_an_interrupt_ends_a_worker_that_does_not_answer(endless):
    os.kill(endless.worker, signal.SIGSTOP)
    endless.process.send_signal(signal.SIGINT)
    endless.check_saved("Stopped")


def test_no_worker_outlives_a_killed_parent(endless):
    endless.process.kill()
    wait_for(lambda: not is_running(endless.worker))
    assert not load(endless.recordings()[0]).complete
