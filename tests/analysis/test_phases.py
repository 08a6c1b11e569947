import random

import pytest

from inspector.analysis.phases import phase_at, phases
from inspector.trace.builder import TraceBuilder
from inspector.trace.columns import Events
from inspector.trace.vocabulary import Kind


def overlapping_phases(seed):
    """Phases on three threads that end in any order, as tasks do, and what is true of each."""
    rng, builder = random.Random(seed), TraceBuilder()
    rows, expected, unfinished = [], [], []
    for position in range(200):
        if unfinished and rng.random() < 0.48:
            ref, phase = unfinished.pop(rng.randrange(len(unfinished)))
            rows.append((position, Kind.PHASE_END, 0, phase["thread"], ref, 0, 0))
            phase.update(end=position + 1, is_open=False)
        else:
            name, thread, is_run = f"phase {position}", rng.randint(1, 3), rng.random() < 0.5
            ref = builder.add_string(name)
            rows.append((position, Kind.PHASE_BEGIN, 0, thread, ref, 0, is_run))
            depth = sum(other["thread"] == thread for _, other in unfinished)
            phase = {"name": name, "thread": thread, "is_run": is_run, "depth": depth}
            expected.append(phase | {"begin": position, "end": 200, "is_open": True})
            unfinished.append((ref, expected[-1]))
    builder.append(Events.from_rows(rows))
    return builder.build(), expected


@pytest.mark.parametrize("seed", range(5))
def test_each_phase_has_its_own_end_and_depth(seed):
    trace, expected = overlapping_phases(seed)
    assert [{key: getattr(p, key) for key in expected[0]} for p in phases(trace)] == expected


def test_the_phase_just_after_a_beginning_is_the_one_that_began():
    trace, _ = overlapping_phases(0)
    assert [phase_at(trace, phase.begin + 1) for phase in phases(trace)] == phases(trace)
    assert phase_at(trace, 0) is None
