import dataclasses

from hypothesis import given
from hypothesis import strategies as st

from inspector.analysis.breakdown import breakdown
from inspector.analysis.compare import moment
from inspector.analysis.excerpt import excerpt
from inspector.analysis.layout import layout
from inspector.analysis.totals import totals
from support.recording import run_workload
from support.strategies import traces


def counters(trace, position):
    return [dataclasses.replace(state, diagnostic="") for state in trace.owner_states(position)]


@given(traces(400), st.data())
def test_a_range_has_the_states_and_totals_of_the_whole(trace, data):
    begin = data.draw(st.integers(0, trace.event_count - 1))
    end = data.draw(st.integers(begin + 1, trace.event_count))
    part = excerpt(trace, begin, end)
    for back in (0, (end - begin) // 2, end - begin):
        assert counters(part, part.event_count - back) == counters(trace, end - back)
    if end == trace.event_count:
        assert all(totals(part, space) == totals(trace, space) for space in trace.curves)


def test_a_range_of_a_real_run_keeps_sites_and_places():
    trace = run_workload("transformer", runs=12, settings={"interval_ms": 0})
    begin, end = moment(trace, "run 9"), moment(trace, "run 11")
    part = excerpt(trace, begin, end)
    assert not part.complete and part.info.dropped.event_count == begin
    seen = []
    for each, first in ((trace, begin), (part, part.event_count - (end - begin))):
        peak = each.curves["host"].peak(begin=first, end=first + end - begin).position
        sites = [(share.name, share.bytes) for share in breakdown(each, peak, "host")]
        seen.append((sites, layout(each, 1, peak).largest_hole))
    assert seen[0] == seen[1] and "memory pattern block" in dict(seen[0][0])
