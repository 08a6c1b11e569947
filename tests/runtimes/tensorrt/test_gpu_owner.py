import dataclasses
import gc
import threading
import weakref
from pathlib import Path

import pytest

from inspector import (
    AllocationError,
    AttachmentError,
    AttachmentTarget,
    DisposedError,
    GpuAllocatorOwner,
    RequestKind,
    ScriptedBuilder,
    ScriptedRuntime,
    Status,
)
from support.hosts import compile_host, run_host
from support.recording import recording

LINES = pytest.mark.parametrize("line", [8, 10, 11])


def owner_of(line=10, handler=None):
    return GpuAllocatorOwner(line, handler, backend="host")


@LINES
def test_an_engine_outlasts_detach_dispose_and_its_creator(line):
    owner = owner_of(line)
    runtime = owner.attach(ScriptedRuntime(line))
    assert owner.attachment_target == AttachmentTarget.RUNTIME
    engine = runtime.deserialize_cuda_engine(4096)
    owner.dispose()
    del runtime
    assert owner.is_disposed and not owner.is_attached
    engine.allocate(100).free()
    state = owner.get_runtime_snapshot()
    assert (state.is_released, state.lease_count, state.live_allocation_bytes) == (False, 1, 4096)
    del engine
    state = owner.get_runtime_snapshot()
    assert (state.is_released, state.leftover_count, state.misuse_count) == (True, 0, 0)


def test_leftovers_are_freed_and_reported():
    with owner_of() as owner, owner.attach(ScriptedBuilder(10)) as builder:
        builder.allocate(700)
    state = owner.get_runtime_snapshot()
    assert (state.leftover_count, state.leftover_bytes, state.live_allocation_bytes) == (1, 700, 0)


def test_attachment_rules():
    owner, other, target = owner_of(), owner_of(), ScriptedRuntime(10)
    with pytest.raises(ValueError, match=r"line 10.*line 8"):
        owner.attach(ScriptedRuntime(8))
    with pytest.raises(TypeError):
        owner.attach(object())
    owner.attach(owner.attach(target))
    assert owner.get_runtime_snapshot().attach_count == 1
    with pytest.raises(AttachmentError, match="one target"):
        owner.attach(ScriptedBuilder(10))
    other.attach(target)
    assert other.is_attached and not owner.is_attached
    target.dispose()
    assert not other.is_attached
    with pytest.raises(DisposedError, match="runtime"):
        owner.attach(target)
    owner.dispose()
    with pytest.raises(DisposedError, match="owner"):
        owner.attach(ScriptedRuntime(10))


def test_a_handler_sees_requests_without_pointers_and_cannot_block_a_release():
    seen = []

    def handler(request):
        seen.append(dataclasses.astuple(request))
        if request.requested_size == 300 or request.kind == RequestKind.DEALLOCATE_ASYNC:
            raise KeyboardInterrupt
        return request.requested_size != 200

    owner = owner_of(11, handler)
    runtime = owner.attach(ScriptedRuntime(11))
    block = runtime.allocate(100, 64, flags=1, stream=5)
    with pytest.raises(AllocationError, match="handler refused"):
        block.reallocate(200)
    with pytest.raises(AllocationError, match="KeyboardInterrupt"):
        runtime.allocate(300)
    block.free(stream=5)  # which verifies that the refused reallocation kept its bytes
    assert seen == [
        (RequestKind.ALLOCATE_ASYNC, 100, 64, 1, False, True),
        (RequestKind.REALLOCATE, 200, 256, 0, True, False),
        (RequestKind.ALLOCATE, 300, 256, 0, False, False),
        (RequestKind.DEALLOCATE_ASYNC, 100, 0, 0, True, True),
    ]
    state = owner.get_runtime_snapshot()
    assert (state.rejected_count, state.callback_failure_count) == (1, 2)
    assert (state.live_allocation_count, state.invocation_count, state.last_status) == (
        0,
        4,
        Status.OK,
    )


def test_inside_a_callback_only_the_owners_dispose_is_allowed():
    refused = []

    def handler(request):
        for action in (owner.detach, runtime.dispose, lambda: owner.attach(runtime), owner.dispose):
            try:
                action()
            except AttachmentError as error:
                refused.append(str(error))
        return True

    owner = owner_of(10, handler)
    runtime = owner.attach(ScriptedRuntime(10))
    runtime.allocate(64)
    assert len(refused) == 3 and all("inside a callback" in text for text in refused)
    assert owner.is_disposed and owner.is_attached


def test_detach_waits_for_a_callback_in_flight():
    entered, proceed, order = threading.Event(), threading.Event(), []

    def handler(request):
        entered.set()
        proceed.wait()
        order.append("callback")
        return True

    owner = owner_of(10, handler)
    runtime = owner.attach(ScriptedRuntime(10))
    caller = threading.Thread(target=runtime.allocate, args=(64,))
    caller.start()
    entered.wait()
    assert owner.get_runtime_snapshot().in_flight_callback_count == 1
    threading.Timer(0.1, proceed.set).start()
    owner.detach()
    order.append("detached")
    caller.join()
    assert order == ["callback", "detached"]
    assert owner.get_runtime_snapshot().live_allocation_bytes == 64


def test_an_owner_whose_handler_refers_to_it_is_still_finalised():
    class Service:
        def __init__(self):
            self.owner = owner_of(10, self.allow)

        def allow(self, request):
            return True

    with recording() as recorded:
        service = Service()
        owner_id, gone = service.owner.get_runtime_snapshot().owner_id, weakref.ref(service)
        del service
        gc.collect()
    assert gone() is None and recorded.state(owner_id).is_released


@LINES
def test_the_cpp_example_drives_the_lines_virtual_table(line, tmp_path):
    source = Path(__file__).parents[3] / "examples" / "tensorrt_host.cpp"
    assert run_host(compile_host(source, tmp_path, f"-DLINE={line}")).splitlines() == [
        "disposed: 2 callbacks, 4096 bytes live, 1 leases, not released",
        *(["IGpuAllocator"] if line > 8 else []),
        "engine gone: 5 callbacks, 0 bytes live, 0 leases, released",
    ]
