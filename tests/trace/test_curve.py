from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.trace.builder import TraceBuilder
from inspector.trace.columns import Events
from inspector.trace.curve import LIVE, RESERVED
from inspector.trace.state import OwnerInfo
from inspector.trace.vocabulary import DIRECT, Kind
from support.reference import counters_of, naive_fold, naive_levels
from support.strategies import traces
from support.traces import generated_trace


@given(traces(), st.data())
def test_ranges_and_peaks_equal_a_naive_scan(trace, data):
    positions = st.integers(0, trace.event_count)
    edges = [0, *sorted(data.draw(st.lists(positions, max_size=5))), trace.event_count]
    ranges = [*pairwise(edges), (0, trace.event_count), (0, 0)]
    for space, curve in trace.curves.items():
        levels = naive_levels(trace, space)
        measured = curve.measure(*zip(*ranges, strict=True)).tolist()
        for (begin, end), found in zip(ranges, measured, strict=True):
            for which in (LIVE, RESERVED):
                values = [level[which] for level in levels[begin : end + 1]]
                assert found[which] == [values[0], min(values), max(values), values[-1]]
                first = begin + values.index(max(values))
                assert curve.peak(which, begin, end) == (max(values), first)


@pytest.mark.parametrize("steps", [0, 100, 230, 240, 600, 3000])
@pytest.mark.parametrize("seed", range(4))
def test_the_peak_of_a_whole_trace_is_the_first_of_the_highest_levels(seed, steps):
    trace = generated_trace(seed, steps, ("host", "host", "device:0"), pieces=2)
    for space, curve in trace.curves.items():
        for which, values in enumerate(zip(*naive_levels(trace, space), strict=True)):
            assert curve.peak(which) == (max(values), values.index(max(values)))


def test_a_peak_that_comes_again_in_each_block_is_the_first_one():
    builder = TraceBuilder()
    builder.owners.append(OwnerInfo(1, "owner"))
    kinds = Kind.ALLOCATE, Kind.FREE
    pairs = [(0, kind, 1, 1, number, 64, DIRECT) for number in range(600) for kind in kinds]
    builder.append(Events.from_rows([(0, Kind.OWNER, 1, 1, 0, 0, 0), *pairs]))
    assert builder.build().curves["host"].peak() == (64, 2)


def folded(trace, position):
    return {state.owner_id: counters_of(state) for state in trace.owner_states(position)}


@given(traces(200), st.data())
def test_owner_state_at_any_position_equals_the_naive_fold(trace, data):
    position = data.draw(st.integers(0, trace.event_count))
    assert folded(trace, position) == naive_fold(trace, position)


def test_checkpoints_do_not_change_the_fold():
    trace = generated_trace(steps=50_000, spaces=("host", "host"), pieces=3)
    checkpoint = trace.checkpoints[1][0]
    for position in (checkpoint, trace.event_count):
        assert folded(trace, position) == naive_fold(trace, position)
