import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.engine.owner import allocate, create_owner
from inspector.engine.policy import Policy
from inspector.engine.state import state_of
from inspector.trace.vocabulary import Status

KIB, MIB = 1 << 10, 1 << 20


def pool_on(backend, budget=None):
    return create_owner("pool", backend, pool="best-fit", line=10, policy=Policy(budget))


@pytest.fixture
def pool():
    owner = pool_on("virtual", 4 * MIB)
    yield owner
    owner.dispose()


def test_the_smallest_hole_that_fits_is_split(pool):
    large, _, small, _ = (allocate(pool, size * KIB) for size in (64, 1, 16, 1))
    pool.free(large)
    pool.free(small)
    assert [allocate(pool, 8 * KIB) for _ in range(3)] == [small, small + 8 * KIB, large]


def test_neighbours_merge_whatever_their_streams(pool):
    blocks = [allocate(pool, MIB // 2) for _ in range(4)]
    for index in (0, 2, 3, 1):
        pool.free(blocks[index], 10 + index)
    assert allocate(pool, 2 * MIB) == blocks[0]
    assert state_of(pool).peak_reserved_bytes == 2 * MIB


def test_idle_segments_go_to_keep_within_the_budget(pool):
    pool.free(allocate(pool, MIB))
    allocate(pool, 4 * MIB)
    assert state_of(pool).peak_reserved_bytes == 4 * MIB


def test_fragmentation_is_refused_naming_the_largest_hole(pool):
    for address in [allocate(pool, MIB) for _ in range(4)][::2]:
        pool.free(address)
    assert pool.allocate(2 * MIB) == (0, Status.FRAGMENTED)
    assert f"largest hole is {MIB} bytes" in pool.diagnostic


def test_rounding_that_breaks_the_budget_is_not_called_fragmentation(pool):
    allocate(pool, 1)
    assert pool.allocate(4 * MIB - 1) == (0, Status.OVER_BUDGET)


STEPS = st.tuples(
    st.integers(1, 3 * MIB) | st.integers(1, 9000),
    st.sampled_from([0, 256, 4096]),
    st.sampled_from([None, 0, 7]),
    st.none() | st.integers(0, 99),
)


@given(st.lists(STEPS, min_size=5, max_size=60), st.none() | st.integers(MIB, 12 * MIB))
def test_decisions_depend_on_neither_addresses_nor_streams(steps, budget):
    def play(backend, has_streams):
        owner, live, history = pool_on(backend, budget), [], []
        for size, alignment, stream, victim in steps:
            stream = stream if has_streams else None
            address, status = owner.allocate(size, alignment, stream)
            live.append(address)
            if victim is not None:
                owner.free(live.pop(victim % len(live)), stream)
            history.append((status, state_of(owner).reserved_bytes))
        assert budget is None or state_of(owner).peak_reserved_bytes <= budget
        owner.dispose()
        return history

    assert play("host", True) == play("virtual", False)
