import os
import random

import numpy as np
import pytest

from inspector import InputError, load
from inspector.engine import journal
from inspector.engine.owner import allocate, create_owner
from inspector.engine.state import state_of
from inspector.trace.columns import EVENT_TYPES
from inspector.trace.recording import RecordingReader
from support.cli import python
from support.recording import PAGE, with_checksums


@pytest.fixture
def path(tmp_path):
    journal.start(tmp_path / "recording")
    yield tmp_path / "recording"
    journal.stop()


def test_a_growing_recording_gives_the_current_state_and_leaves_earlier_traces_alone(path):
    reader, owner, looks = RecordingReader(path), create_owner("followed"), []
    for size in range(1, 20):
        owner.free(allocate(owner, size))
        assert reader.read()
        looks.append((reader.trace(), state_of(owner)))
    assert all(trace.owner_states()[-1] == state for trace, state in looks)
    # The engine and the reader count with the same function, so check both against the calls.
    seen = [(state.free_count, state.peak_live_allocation_bytes) for _, state in looks]
    assert seen == [(size, size) for size in range(1, 20)]


def test_a_recording_that_is_cut_short_keeps_its_first_events(path):
    owner = create_owner("cut")
    for _ in range(5000):
        owner.free(allocate(owner, 8))
    journal.stop()
    os.truncate(path, 100_001)
    trace = load(path)
    assert not trace.complete
    assert "cut short" in trace.cause
    assert 0 < trace.owner_states()[-1].allocation_count < 5000


def test_the_program_runs_on_when_its_recording_cannot_grow(tmp_path):
    program = """
import resource, sys, inspector
from inspector.engine import journal
from inspector.engine.owner import create_owner
resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))
journal.start(sys.argv[1])
owner = create_owner("long")
for _ in range(100_000):
    assert owner.free(owner.allocate(8)[0]) == 0
journal.stop()
"""
    python(program, tmp_path / "recording")
    trace = load(tmp_path / "recording")
    assert not trace.complete
    assert "disk" in trace.cause
    assert 0 < trace.owner_states()[0].allocation_count < 100_000


@pytest.mark.parametrize("length", ["of the recording", "of a string"])
def test_a_wrong_length_does_not_pass_as_a_clean_end(path, length):
    owner = create_owner("short")
    with journal.marked("the phase"):
        owner.free(allocate(owner, 8))
    journal.stop()
    data = bytearray(path.read_bytes())
    if length == "of a string":
        data[data.index(b"the phase") - 6] = 1
    else:
        data[32:40] = (int.from_bytes(data[32:40], "little") - 2).to_bytes(8, "little")
    path.write_bytes(data)
    assert "damaged" in load(path).cause


@pytest.fixture
def whole(path):
    """The bytes of a closed recording with blocks that are never freed, so any size is possible."""
    owner = create_owner("kept", backend="virtual")
    blocks = [allocate(owner, size) for size in range(1, 1000)]
    journal.stop()
    for block in blocks:
        owner.free(block)
    data = path.read_bytes()
    return data[: PAGE + 16 * int.from_bytes(data[32:40], "little")]


def check_noticed(path, whole, damaged):
    path.write_bytes(whole)
    sound = load(path)
    path.write_bytes(damaged)
    trace = load(path)
    assert sound.complete and not trace.complete and "damaged" in trace.cause
    for name in EVENT_TYPES:  # what is kept is true
        kept = getattr(trace.events, name)
        assert np.array_equal(kept, getattr(sound.events, name)[: len(kept)])


def test_a_changed_bit_in_the_events_is_noticed(path, whole):
    draw = random.Random(0)
    for place in [2 * PAGE, len(whole) - 1, *draw.sample(range(2 * PAGE, len(whole)), 100)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << draw.randrange(8)
        check_noticed(path, whole, damaged)


def test_a_recording_whose_first_page_was_changed_is_refused(path, whole):
    path.write_bytes(whole[:PAGE] + bytes([whole[PAGE] ^ 1]) + whole[PAGE + 1 :])
    with pytest.raises(InputError, match="no intact event"):
        load(path)


def test_a_blank_page_and_swapped_pages_are_noticed(path, whole):
    *start, a, b, last = (whole[at : at + PAGE] for at in range(0, len(whole), PAGE))
    check_noticed(path, whole, b"".join([*start, a, bytes(PAGE), last]))
    check_noticed(path, whole, b"".join([*start, b, a, last]))


def test_the_checksums_are_those_that_the_fuzzer_computes(whole):
    assert with_checksums(whole) == whole
