"""Several processes in one value and one file."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from inspector import InputError, load
from inspector.trace.opening import open_traces
from inspector.trace.snapshot_file import save
from support.reference import naive_levels
from support.traces import generated_set

MIB = 1 << 20


def test_every_process_comes_back_from_a_file_in_its_place(tmp_path):
    before = generated_set()
    save(before, tmp_path / "m.allocs")
    after = open_traces(tmp_path / "m.allocs")
    assert after.memory.tolist() == before.memory.tolist()
    for old, new in zip(before.traces, after.traces, strict=True):
        assert (new.info, new.owner_states()) == (old.info, old.owner_states())
        assert new.events.time.tolist() == old.events.time.tolist()


def test_load_gives_the_process_with_the_highest_peak_or_the_one_asked_for(tmp_path):
    whole, path = generated_set(), tmp_path / "m.allocs"
    save(whole, path)
    highest = max(whole.traces, key=lambda trace: max(naive_levels(trace, "host"))[0])
    assert (load(path).pid, load(path).pids) == (highest.pid, (100, 101, 102))
    assert load(path, pid=102).event_count == whole.traces[2].event_count
    with pytest.raises(InputError, match="Choices: 100, 101, 102"):
        load(path, pid=7)


def test_the_total_is_the_highest_sum_of_pss_at_one_moment():
    whole = generated_set()
    assert whole.total_pss[1].tolist() == [12 * MIB, 6 * MIB]
    assert whole.peak_pss_bytes == 12 * MIB


def test_traces_with_one_pid_get_the_measurements_of_their_own_time():
    whole = generated_set()
    first = whole.traces[0]
    second = first.with_info(process=changed(first.info.process, start_ns=1500))
    whole = replace(whole, traces=(*whole.traces, second))
    assert [whole.memory_of(t)["time"].tolist() for t in (first, second)] == [[1000], [2000]]
