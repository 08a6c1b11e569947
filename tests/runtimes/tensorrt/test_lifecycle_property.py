"""Any order of lifecycle calls, with callbacks from other threads, against a simple model."""

import contextlib
import dataclasses
import gc
import threading

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from inspector import AttachmentError, DisposedError, GpuAllocatorOwner, ScriptedRuntime
from inspector.engine.state import state_of
from support.recording import recording


class Lifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.recorded = self.stack.enter_context(recording())
        self.owner = GpuAllocatorOwner(11, lambda request: True, "host")
        self.native = self.owner._link.native
        self.target = None
        self.engines, self.threads, self.errors = [], [], []
        self.is_attached = self.is_disposed = False

    @precondition(lambda self: self.owner)
    @rule()
    def attach(self):
        try:
            self.target = self.owner.attach(ScriptedRuntime(11))
        except (AttachmentError, DisposedError):
            assert self.is_attached or self.is_disposed
        else:
            assert not self.is_attached and not self.is_disposed
            self.is_attached = True

    @precondition(lambda self: self.owner)
    @rule()
    def detach(self):
        self.owner.detach()
        self.is_attached = False

    @precondition(lambda self: self.is_attached)
    @rule(count=st.integers(0, 3))
    def create_engine_and_use_it(self, count):
        engine = self.target.deserialize_cuda_engine(512)
        self.engines.append(engine)
        for stream in range(count):
            self.threads.append(threading.Thread(target=self.churn, args=(engine, stream)))
            self.threads[-1].start()

    def churn(self, engine, stream):
        try:
            for size in range(1, 4000, 150):
                block = engine.allocate(size, stream=stream)
                block.reallocate(size * 2)
                block.free(stream)
        except Exception as error:
            self.errors.append(error)

    def join(self):
        while self.threads:
            self.threads.pop().join()

    @precondition(lambda self: self.engines)
    @rule(in_cycle=st.booleans())
    def drop_engine(self, in_cycle):
        self.join()
        engine = self.engines.pop(0)
        if in_cycle:
            engine.itself = engine
            del engine
            gc.collect()

    @precondition(lambda self: self.target is not None)
    @rule(by_hand=st.booleans())
    def drop_target(self, by_hand):
        if by_hand:
            self.target.dispose()
        self.target, self.is_attached = None, False

    @precondition(lambda self: self.owner)
    @rule(by_hand=st.booleans())
    def dispose(self, by_hand):
        if by_hand:
            self.owner.dispose()
        else:
            self.owner = None
        self.is_disposed = True

    @rule()
    def wait(self):
        self.join()

    @invariant()
    def released_exactly_when_disposed_and_unleased(self):
        state, leases = state_of(self.native), len(self.engines) + self.is_attached
        assert (state.lease_count, state.is_attached) == (leases, self.is_attached)
        assert state.is_released == (self.is_disposed and not leases)

    def teardown(self):
        with self.stack:
            self.join()
            self.engines = self.target = self.owner = None
        state = state_of(self.native)
        assert not self.errors and state.is_released
        assert state.allocation_count == state.free_count
        assert state.misuse_count == state.leftover_count == state.reserved_bytes == 0
        assert self.recorded.state(state.owner_id) == state
        numbers = [value for value in dataclasses.astuple(state) if isinstance(value, int)]
        assert max(numbers) < 1 << 24  # far below any address


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=25, stateful_step_count=20)
