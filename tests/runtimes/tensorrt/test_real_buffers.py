"""A real workload's buffers. No engine loads without a GPU, so TensorRT and CuPy are doubles."""

import ctypes
from types import SimpleNamespace
from unittest.mock import MagicMock

import ml_dtypes
import numpy as np

from inspector.engine.owner import create_owner
from inspector.runtimes.protocol import InputShapes
from inspector.runtimes.tensorrt import real

TRT = SimpleNamespace(
    TensorIOMode=SimpleNamespace(INPUT="in", OUTPUT="out"),
    TensorLocation=SimpleNamespace(HOST="host"),
    nptype=lambda dtype: {"INT64": np.int64}[dtype.name],
)
TENSORS = {  # mode, location, type and shape
    "x": ("in", "device", "BF16", (2, 6)),
    "sizes": ("in", "host", "INT64", (2,)),
    "y": ("out", "device", "BF16", (-1, -1)),
}
DEVICE = {}  # by an address that the host cannot read


class DeviceArray:
    def __init__(self, shape, dtype, pointer):
        self.data = SimpleNamespace(ptr=len(DEVICE) + 1)
        DEVICE[self.data.ptr] = self.values = np.zeros(shape, dtype)

    def set(self, array):
        self.values[:] = array

    def get(self, out):
        out[:] = self.values


class Reshape:
    """An engine and its context. It gives `x` the shape that `sizes` holds."""

    num_io_tensors = len(TENSORS)

    def __init__(self):
        self.addresses = {}
        self.set_tensor_address = self.addresses.__setitem__
        self.get_tensor_name = list(TENSORS).__getitem__
        self.get_tensor_mode = lambda name: TENSORS[name][0]
        self.get_tensor_location = lambda name: TENSORS[name][1]
        self.get_tensor_dtype = lambda name: SimpleNamespace(name=TENSORS[name][2])
        self.is_shape_inference_io = lambda name: name == "sizes"
        self.get_tensor_profile_values = lambda profile, name: [[1, 12], [3, 4], [12, 1]]
        self.set_input_shape = lambda name, shape: shape == TENSORS[name][3]
        self.create_execution_context = lambda: self

    def get_tensor_shape(self, name):
        if name != "y" or "sizes" not in self.addresses:
            return TENSORS[name][3]
        assert self.addresses["sizes"] not in DEVICE
        return tuple((ctypes.c_int64 * 2).from_address(self.addresses["sizes"]))

    def execute_async_v3(self, stream):
        DEVICE[self.addresses["y"]][:] = DEVICE[self.addresses["x"]]
        return True


def test_a_shape_tensor_stays_on_the_host_and_bfloat16_comes_back():
    job = SimpleNamespace(modes=(), inputs=InputShapes(), settings={"seed": 0})
    engine, cupy = Reshape(), MagicMock(ndarray=DeviceArray)
    feed = real._engine_feeds(job, TRT, engine).arrays(0)
    [y] = real._Context(job, TRT, cupy, engine, create_owner("engine")).execute(feed)
    assert y.dtype == ml_dtypes.bfloat16 and y.any()
    assert y.tolist() == feed["x"].reshape(3, 4).tolist()
