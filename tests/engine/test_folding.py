"""The central invariant: events fold to the native counters."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from inspector import _native
from inspector.engine.owner import create_owner
from inspector.engine.policy import Policy
from inspector.engine.state import state_of
from inspector.trace.vocabulary import Borrower
from support.recording import recording
from support.reference import counters_of, naive_fold

ACTIONS = ["allocate"] * 5 + ["free"] * 4
ACTIONS += ["foreign", "misalign", "lease", "end lease", "churn", "dispose"]
scripts = st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 5000)), max_size=30)
policies = st.just(Policy()) | st.builds(
    Policy,
    budget=st.none() | st.integers(1, 50_000),
    largest_request=st.none() | st.integers(1, 5000),
    fail_at=st.none() | st.integers(1, 20),
)


class Player:
    """Its blocks and leases are shared, so one thread frees what another allocated."""

    def __init__(self, policy):
        self.owner = create_owner("played", policy=policy)
        self.blocks, self.leases = [], []

    def play(self, script):
        owner = self.owner
        for action, number in script:
            match action:
                case "allocate":
                    self.blocks.append(owner.allocate(number)[0])
                case "free":
                    owner.free(self._take(self.blocks))
                case "foreign":
                    owner.free(2 * number + 1)
                case "misalign":
                    owner.allocate(number, 3)
                case "lease":
                    self.leases.append(owner.begin_lease(Borrower.SESSION, "lease"))
                case "end lease":
                    owner.end_lease(self._take(self.leases))
                case "churn":  # a native loop, in which the threads truly overlap
                    churn = _native.Churn(owner, 0, 1, 512, 0, 16, number)
                    churn.run(200)
                    churn.free_all()
                case "dispose":
                    owner.dispose()

    @staticmethod
    def _take(values):
        try:
            return values.pop()
        except IndexError:
            return 0

    def finish(self):
        self.play([("free", 0)] * len(self.blocks) + [("end lease", 0)] * len(self.leases))
        self.owner.dispose()
        assert state_of(self.owner).is_released


@given(policies, st.lists(scripts, min_size=1, max_size=4))
def test_folded_state_equals_the_native_counters_with_threads(policy, threads):
    with recording() as recorded, ThreadPoolExecutor(4) as pool:
        player = Player(policy)
        list(pool.map(player.play, threads))
    native = state_of(player.owner)
    assert recorded.state(native.owner_id) == native
    assert naive_fold(recorded.trace)[native.owner_id] == counters_of(native)
    player.finish()


@given(policies, scripts, st.lists(scripts, min_size=1, max_size=4))
def test_an_owner_older_than_the_recording_folds_to_its_counters(policy, before, threads):
    player = Player(policy)
    player.play(before)
    for _ in range(2):
        with recording() as recorded, ThreadPoolExecutor(4) as pool:
            # The misuse brings in even an owner that is already released.
            list(pool.map(player.play, [*threads, [("foreign", 0)]]))
        native = state_of(player.owner)
        assert recorded.state(native.owner_id) == native
        assert naive_fold(recorded.trace)[native.owner_id] == counters_of(native)
    player.finish()


def test_a_recording_may_start_and_stop_while_threads_allocate():
    owner = create_owner("busy")
    churns = [_native.Churn(owner, 0, 1, 512, 0, 64, seed) for seed in range(2)]
    with ThreadPoolExecutor(2) as pool:
        work = [pool.submit(churn.run, 100_000) for churn in churns]
        for _ in range(5):
            with recording() as recorded:
                pass
            state = recorded.state(owner.id)
            assert recorded.trace.complete
            assert state.live_allocation_count == state.allocation_count - state.free_count
    assert all(done.result() for done in work)
    for churn in churns:
        churn.free_all()
    owner.dispose()
