"""NVIDIA's own bindings, each in a process of its own because they share a module name."""

from pathlib import Path

import pytest

from support.cli import python

WHEELS = Path(__file__).parents[3] / "build" / "tensorrt"

TRAMPOLINES = """
import os, sys
sys.path.insert(0, sys.argv[1])
import pytest, tensorrt_dispatch_bindings as trt
from inspector import GpuAllocatorOwner, _native
from inspector.engine.backends import cuda_device_count

line, seen = int(sys.argv[2]), []
owner = GpuAllocatorOwner(line, lambda r: seen.append(r) or r.requested_size < 9999, "host")
allocator, base = owner.as_tensorrt(trt), trt.IGpuAllocator
first = base.allocate(allocator, 100, 256, 1)
assert (seen[-1].allocator_flags, seen[-1].has_stream, seen[-1].alignment) == (1, False, 256)
second = base.allocate_async(allocator, 200, 256, 0, 77)
assert (seen[-1].allocator_flags, seen[-1].has_stream) == (0, True)
assert base.allocate(allocator, 9999, 256, 0) is None
first = base.reallocate(allocator, first, 256, 300)
assert owner.get_runtime_snapshot().live_allocation_bytes == 500
assert base.deallocate(allocator, first) and base.deallocate_async(allocator, second, 77)
assert not base.deallocate(allocator, first)
state = owner.get_runtime_snapshot()
assert (state.allocate_count, state.allocate_async_count) == (2, 1)
assert (state.deallocate_count, state.deallocate_async_count) == (2, 1)
assert (state.live_allocation_bytes, state.rejected_count, state.misuse_count) == (0, 1, 1)
with pytest.raises(ValueError, match=f"line 8.*line {line}"):
    GpuAllocatorOwner(8).as_tensorrt(trt)
if not cuda_device_count():
    runtime = trt.Runtime(trt.Logger(trt.Logger.INTERNAL_ERROR))
    with pytest.raises(ValueError, match="no CUDA device"):
        owner.attach(runtime)
print(state.invocation_count, flush=True)
os._exit(0)  # such a runtime crashes in its own destructor
"""

RTX_BUILD = """
import tensorrt_rtx_bindings as trt
from inspector import AttachmentTarget, GpuAllocatorOwner
from inspector.runtimes.feeds import Feeds
from inspector.runtimes.models import model_file
from inspector.runtimes.protocol import InputShapes
from inspector.runtimes.tensorrt import building

owner, logger = GpuAllocatorOwner(11), trt.Logger(trt.Logger.ERROR)
builder = owner.attach(trt.Builder(logger))
assert owner.attachment_target == AttachmentTarget.BUILDER
network, parser = building.parse(trt, builder, logger, model_file("convnet"))
inputs = building.network_inputs(trt, network)
assert inputs[0].shape == ("batch", 3, "height", "width"), inputs
feeds = Feeds(InputShapes(dims={"height": (32, 64), "width": (32, 64)}), inputs, 0)
plan = building.build(trt, builder, network, feeds, 0)
owner.detach()
runtime = owner.attach(trt.Runtime(logger))
assert owner.attachment_target == AttachmentTarget.RUNTIME
engine = runtime.deserialize_cuda_engine(plan)
owner.dispose()
assert not owner.get_runtime_snapshot().is_released
del engine, runtime
assert owner.get_runtime_snapshot().is_released
print(plan.nbytes)
"""

RTX_ODD_INPUTS = """
import sys, numpy, pytest, tensorrt_rtx_bindings as trt
from inspector import InputError
from inspector.runtimes.feeds import Feeds
from inspector.runtimes.protocol import InputShapes
from inspector.runtimes.tensorrt import building

builder = trt.Builder(trt.Logger(trt.Logger.ERROR))
network = builder.create_network()
reshape = network.add_shuffle(network.add_input("x", trt.bfloat16, (2, 6)))
reshape.set_input(1, network.add_input("sizes", trt.int64, (2,)))
network.mark_output(reshape.get_output(0))
numpy.savez(sys.argv[1], sizes=[3, 4])
feeds = Feeds(InputShapes(file=sys.argv[1]), building.network_inputs(trt, network), 0)
x = feeds.arrays(0)["x"]
assert x.nbytes == 24 and len(set(x.astype(float).flat)) > 2
assert building.build(trt, builder, network, feeds, 0).nbytes
assert building.numpy_type(trt, "x", trt.fp8).name == "float8_e4m3fn"
with pytest.raises(InputError, match="'x' holds INT4"):
    building.numpy_type(trt, "x", trt.int4)
"""


@pytest.mark.parametrize("version", ["10.16", "11.1", "11.4"])
def test_the_real_trampolines_reach_the_owner(version):
    if not (WHEELS / version).is_dir():
        pytest.skip("`make test` installs NVIDIA's dispatch wheels")
    assert python(TRAMPOLINES, WHEELS / version, version[:2]).stdout.split()[-1] == "7"


def test_the_real_rtx_builder_attaches_builds_and_detaches():
    assert int(python(RTX_BUILD).stdout.split()[-1]) > 1_000_000  # the conv net's weights


def test_the_real_rtx_builder_takes_a_shape_tensor_and_bfloat16(tmp_path):
    python(RTX_ODD_INPUTS, tmp_path / "inputs.npz")


def test_line_8_gets_a_subclass_of_the_plain_allocator():
    """Against a stand-in for the module: no wheel of line 8 imports without its libraries."""
    from types import SimpleNamespace

    from inspector import GpuAllocatorOwner

    module = SimpleNamespace(__version__="8.6.1", IGpuAllocator=type("IGpuAllocator", (), {}))
    owner = GpuAllocatorOwner(8, backend="host")
    allocator = owner.as_tensorrt(module)
    allocator.free(allocator.reallocate(allocator.allocate(10, 0, 0), 0, 20))
    assert isinstance(allocator, module.IGpuAllocator) and not hasattr(allocator, "allocate_async")
    assert owner.get_runtime_snapshot().free_count == 2
