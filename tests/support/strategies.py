"""Hypothesis strategies."""

from hypothesis import strategies as st

from inspector.trace.curve import BLOCK
from inspector.trace.trace import Trace
from support.traces import generated_trace


def traces(most_steps: int = 3 * BLOCK) -> st.SearchStrategy[Trace]:
    """From no allocation to several of a curve's blocks, on up to four owners in two spaces."""
    return st.builds(
        generated_trace,
        seed=st.integers(0, 2**32),
        steps=st.integers(0, 40) | st.integers(most_steps // 2, most_steps),
        spaces=st.lists(st.sampled_from(["host", "device:0"]), min_size=1, max_size=4),
        pieces=st.integers(1, 5),
    )
