from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from inspector.trace.curve import LIVE, RESERVED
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
