"""What the bench says can be done next is what the real owner then accepts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.learn.bench import Bench
from inspector.learn.bench_actions import OFFERS, ORT, TENSORRT, page_of
from inspector.runtimes.bench_page import Action

# A second call of these is allowed, and changes nothing.
REPEATABLE = {"dispose_owner", "dispose_target", "close_allocator"}
ANSWERS = ["handler_allows", "handler_refuses", "handler_raises"]


@pytest.mark.parametrize("page", [TENSORRT, ORT])
@settings(max_examples=150, deadline=None)
@given(data=st.data())
def test_an_action_is_greyed_exactly_when_it_is_refused_or_does_nothing(page, data):
    verbs = [verb for verb in [*OFFERS, *ANSWERS] if page_of(verb) == page]
    bench = Bench()
    reply = bench.reply()
    for _ in range(12):
        before = reply.situations[page]
        assert before.suggested not in before.obstacles
        possible = [verb for verb in verbs if verb not in before.obstacles]
        verb = data.draw(st.sampled_from(possible) | st.sampled_from(verbs))
        reply = bench.act(Action(verb, size="256"))
        did_nothing = verb in REPEATABLE and reply.situations[page].nodes == before.nodes
        assert (verb in before.obstacles) == (reply.was_refused or did_nothing), reply.message
