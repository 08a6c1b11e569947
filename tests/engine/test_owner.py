"""One owner's rules, misuse and lifetime."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from inspector.engine.owner import allocate, create_owner
from inspector.engine.policy import Policy
from inspector.engine.state import state_of
from inspector.errors import AllocationError
from inspector.trace.vocabulary import Borrower, Kind, Status
from support.recording import recording


def test_a_budget_may_be_filled_exactly_and_is_regained_by_a_free():
    owner = create_owner("budgeted", policy=Policy(budget=1000))
    first = allocate(owner, 600)
    allocate(owner, 400)
    with pytest.raises(AllocationError, match="budget is 1000 bytes"):
        allocate(owner, 1)
    owner.free(first)
    allocate(owner, 600)
    assert (state_of(owner).peak_live_allocation_bytes, state_of(owner).rejected_count) == (1000, 1)


def test_threads_cannot_share_the_last_of_a_budget():
    owner = create_owner("budgeted", policy=Policy(budget=100 * 64))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(owner.allocate, [64] * 1000))
    assert sum(status == Status.OK for _, status in results) == 100


def test_the_largest_request_is_allowed_and_one_byte_more_is_not():
    owner = create_owner("capped", policy=Policy(largest_request=4096))
    assert [owner.allocate(size)[1] for size in (4096, 4097)] == [Status.OK, Status.TOO_LARGE]


def test_only_the_nth_request_fails():
    owner = create_owner("failing", policy=Policy(fail_at=3))
    assert [owner.allocate(8)[1] for _ in range(5)] == [0, 0, Status.FAILED_ON_PURPOSE, 0, 0]


@pytest.mark.parametrize("alignment", [1, 16, 64, 256, 4096])
def test_blocks_are_aligned_as_asked(alignment):
    owner = create_owner("aligned")
    assert all(allocate(owner, size, alignment) % alignment == 0 for size in range(1, 20))


def test_misuse_is_refused_and_recorded():
    other = create_owner("other")
    with recording() as recorded:
        owner = create_owner("misused")
        address = allocate(owner, 100)
        statuses = [owner.free(allocate(other, 8)), owner.free(address + 1)]
        assert owner.free(address) == owner.free(0) == Status.OK
        statuses += [owner.free(address), owner.allocate(8, 48)[1]]
        owner.dispose()
        statuses += [owner.allocate(8)[1], owner.free(address)]
    names = ["FOREIGN_POINTER"] * 2 + ["DOUBLE_FREE", "BAD_ALIGNMENT"] + ["RELEASED"] * 2
    assert statuses == [Status[name] for name in names]
    trace, state = recorded.trace, recorded.state(owner.id)
    assert trace.events.detail[trace.indices(Kind.REFUSE)].tolist() == statuses
    assert (state.misuse_count, state.allocation_count, state.free_count) == (6, 1, 1)


@pytest.mark.parametrize("size", [1 << 55, 1 << 63, (1 << 64) - 1])
def test_an_impossible_size_is_a_recorded_failure(size):
    with recording() as recorded:
        owner = create_owner("greedy")
        assert owner.allocate(size) == (0, Status.OUT_OF_MEMORY)
    assert recorded.trace.complete
    assert recorded.state(owner.id).backend_failure_count == 1


def test_release_waits_for_the_last_lease_and_the_last_block():
    owner = create_owner("leased")
    leases = [owner.begin_lease(Borrower.SESSION, name) for name in "ab"]
    address = allocate(owner, 8)
    owner.dispose()
    for lease in leases * 2:  # ending one twice does nothing
        owner.end_lease(lease)
        assert not state_of(owner).is_released
    owner.free(address)
    assert (state_of(owner).is_released, state_of(owner).lease_count) == (True, 0)
    assert owner.begin_lease(Borrower.SESSION, "late") == 0
