"""What of CuPy needs no device. Its pools are tested in engine/on_cuda_double.py."""

import ctypes

import pytest

from inspector import _native
from inspector.engine.owner import create_owner
from inspector.engine.policy import Policy
from inspector.engine.state import state_of
from support.cli import allocscope

memory = pytest.importorskip("cupy.cuda.memory")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def cupy_memory(owner, size, device=0):
    return memory.CFunctionAllocatorMemory(size, *_native.cupy_functions(owner), device)


def test_cupy_allocates_and_frees_through_the_engine_and_outlasts_dispose():
    owner = create_owner("cupy")
    block = cupy_memory(owner, 1000)
    assert block.ptr % 256 == 0 and state_of(owner).live_allocation_bytes == 1000
    owner.dispose()
    ctypes.memset(block.ptr, 1, 1000)
    assert not state_of(owner).is_released
    del block
    assert state_of(owner).is_released


@pytest.mark.parametrize(
    ("policy", "device", "message"),
    [
        (Policy(budget=10), 0, "budget is 10"),
        (Policy(handler=lambda request: 1 / 0), 0, "ZeroDivisionError"),
        (Policy(), 1, "for device 1"),
    ],
)
def test_a_refusal_is_a_memory_error_and_never_pointer_0(policy, device, message):
    owner = create_owner("cupy", "virtual", policy=policy)
    with pytest.raises(MemoryError, match=message):
        cupy_memory(owner, 1000, device)
    owner.dispose()


def test_a_workload_without_a_gpu_is_bad_input(tmp_path):
    result = allocscope("record", "cupy-fft", "-o", tmp_path / "a.allocs", status=2, env=NO_GPU)
    assert "needs an NVIDIA GPU" in result.stderr


def test_doctor_says_that_cupy_needs_a_gpu():
    lines = allocscope("doctor", env=NO_GPU | {"COLUMNS": "200"}).stdout.splitlines()
    assert any("CuPy" in line and "needs a GPU" in line for line in lines)
    assert any("CUDA device" in line and "missing" in line for line in lines)
