"""Runs a model on the real TensorRT, with CuPy's arrays as buffers."""

import traceback
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.engine import journal
from inspector.engine.backends import cuda_device_count
from inspector.engine.owner import Owner, allocate
from inspector.engine.state import info_of
from inspector.errors import InputError
from inspector.runtimes.feeds import Feed, Feeds
from inspector.runtimes.job import Job
from inspector.runtimes.models import model_file
from inspector.runtimes.modes import SessionMode
from inspector.runtimes.protocol import ModelInput, missing_extra
from inspector.runtimes.tensorrt import bindings, building
from inspector.runtimes.tensorrt.gpu_owner import GpuAllocatorOwner
from inspector.runtimes.tensorrt.owners import after_run, open_owner
from inspector.trace.vocabulary import Evidence

_SCRIPTS_HINT = "The scripted workloads, such as tensorrt-serve, run anywhere."


def _modules() -> tuple[Any, Any]:
    if not cuda_device_count():
        raise InputError(f"Running a model on TensorRT needs a CUDA device. {_SCRIPTS_HINT}")
    name = next(filter(find_spec, ("tensorrt", "tensorrt_rtx")), None)
    if name is None:
        raise InputError(f"TensorRT is not installed: pip install tensorrt. {_SCRIPTS_HINT}")
    if not find_spec("cupy"):
        raise missing_extra("CuPy, which holds TensorRT's buffers,", "cuda13")
    return import_module(name), import_module("cupy")


def _is_plan(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"ftrt" or path.suffix.lower() in (".engine", ".plan", ".trt")


def _tensor_names(trt: Any, engine: Any, mode: str) -> list[str]:
    names = map(engine.get_tensor_name, range(engine.num_io_tensors))
    return [
        name for name in names if engine.get_tensor_mode(name) == getattr(trt.TensorIOMode, mode)
    ]


def _engine_inputs(trt: Any, engine: Any) -> list[ModelInput]:
    found = []
    for name in _tensor_names(trt, engine, "INPUT"):
        shape, dtype = engine.get_tensor_shape(name), engine.get_tensor_dtype(name)
        found.append(building.model_input(trt, name, dtype, shape, [""] * len(shape)))
    return found


def _engine_feeds(job: Job, trt: Any, engine: Any) -> Feeds:
    feeds = Feeds(job.inputs, _engine_inputs(trt, engine), job.settings["seed"])
    for name in _tensor_names(trt, engine, "INPUT"):
        if engine.is_shape_inference_io(name) and feeds.given(name) is None:
            # Its values are sizes, so it gets those that the engine was optimised for.
            values_of = getattr(engine, "get_tensor_profile_values", None)
            _, best, _ = (values_of or engine.get_profile_shape_input)(0, name)  # line 8 lacks it
            feeds.give(name, best)
    return feeds


def _deserialise(runtime: Any, plan: Any, path: Path) -> Any:
    if (engine := runtime.deserialize_cuda_engine(plan)) is None:
        raise RuntimeError(f"TensorRT could not load the engine of {path}. Its log has the reason.")
    return engine


def inputs(job: Job) -> list[ModelInput]:
    trt, _ = _modules()
    path, logger = model_file(job.model), trt.Logger(trt.Logger.ERROR)
    if _is_plan(path):
        return _engine_inputs(trt, _deserialise(trt.Runtime(logger), path.read_bytes(), path))
    network, _parser = building.parse(trt, trt.Builder(logger), logger, path)
    return building.network_inputs(trt, network)


class _Context:
    def __init__(self, job: Job, trt: Any, cupy: Any, engine: Any, owner: Owner) -> None:
        self._trt, self._cupy, self._engine, self._owner = trt, cupy, engine, owner
        self._modes, self._stream = job.modes, cupy.cuda.Stream()
        self._defers = SessionMode.Session_Resize_Defer in job.modes
        self._memory = self._memory_size = 0
        if not self._defers:
            self._context = engine.create_execution_context()
        elif info_of(owner).line == 8:
            self._context = engine.create_execution_context_without_device_memory()
        else:
            strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
            self._context = engine.create_execution_context(strategy)
        if self._context is None:
            raise RuntimeError("TensorRT could not create a context. Its log has the reason.")

    def _fit_memory(self) -> None:
        context = self._context
        is_line_8 = info_of(self._owner).line == 8
        size = (
            self._engine.device_memory_size
            if is_line_8
            else context.update_device_memory_size_for_shapes()
        )
        if size > self._memory_size:
            self.close()
            with journal.site("context memory"):
                self._memory, self._memory_size = allocate(self._owner, size, 256), size
        if hasattr(context, "set_device_memory"):
            context.set_device_memory(self._memory, self._memory_size)
        else:
            context.device_memory = self._memory

    def _is_on_host(self, name: str) -> bool:
        """TensorRT reads and writes a shape tensor with the CPU."""
        return bool(self._engine.get_tensor_location(name) == self._trt.TensorLocation.HOST)

    def _device_bytes(self, name: str, size: int, mode: SessionMode, held: ExitStack) -> Any:
        """Plain bytes, because CuPy's arrays do not take every type that TensorRT has."""
        cuda, pointer = self._cupy.cuda, None
        if mode in self._modes and size:
            with journal.site(name):
                address = allocate(self._owner, size, 256)
            held.callback(self._owner.free, address)
            pointer = cuda.MemoryPointer(cuda.UnownedMemory(address, size, self), 0)
        array = self._cupy.ndarray((size,), "uint8", pointer)
        self._context.set_tensor_address(name, array.data.ptr)
        return array

    def _empty_output(self, name: str) -> NDArray[Any]:
        shape = tuple(self._context.get_tensor_shape(name))
        if any(size < 0 for size in shape):
            raise InputError(
                f"The shape of {name!r} depends on data, which workloads do not support."
            )
        dtype = self._engine.get_tensor_dtype(name)
        return np.empty(shape, building.numpy_type(self._trt, name, dtype))

    def _bind(self, arrays: Feed, mode: SessionMode, held: ExitStack) -> list[tuple[Any, Any]]:
        """Gives each array that belongs on the device a buffer. Returns both, as bytes."""
        return [
            (array.reshape(-1).view(np.uint8), self._device_bytes(name, array.nbytes, mode, held))
            for name, array in arrays.items()
            if not self._is_on_host(name)
        ]

    def _bind_on_host(self, arrays: Feed) -> None:
        for name in filter(self._is_on_host, arrays):
            self._context.set_tensor_address(name, arrays[name].ctypes.data)

    def execute(self, feed: Feed) -> list[Any]:
        for name, array in feed.items():
            if not self._context.set_input_shape(name, array.shape):
                raise InputError(
                    f"The shape {array.shape} of {name!r} is outside the engine's profile."
                )
        self._bind_on_host(feed)  # first, because the other shapes follow from these values
        if self._defers:
            self._fit_memory()
        names = _tensor_names(self._trt, self._engine, "OUTPUT")
        outputs = {name: self._empty_output(name) for name in names}
        self._bind_on_host(outputs)
        with ExitStack() as held, self._stream:
            uploads = self._bind(feed, SessionMode.Session_Input_Inside, held)
            downloads = self._bind(outputs, SessionMode.Session_Output_Inside, held)
            held.callback(self._stream.synchronize)  # before any buffer is freed
            for on_host, on_device in uploads:
                on_device.set(on_host)
            if not self._context.execute_async_v3(self._stream.ptr):
                raise RuntimeError("TensorRT could not run the engine. Its log has the reason.")
            for on_host, on_device in downloads:
                on_device.get(out=on_host)
        return list(outputs.values())

    def close(self) -> None:
        self._owner.free(self._memory)
        self._memory = self._memory_size = 0


def _build(
    job: Job, trt: Any, owner: GpuAllocatorOwner, logger: Any, path: Path
) -> tuple[Any, Feeds]:
    with owner.attach(trt.Builder(logger)) as builder:
        with job.phase("load"):
            network, _parser = building.parse(trt, builder, logger, path)
        feeds = Feeds(job.inputs, building.network_inputs(trt, network), job.settings["seed"])
        with job.phase("build"):
            return building.build(trt, builder, network, feeds, job.settings["workspace"]), feeds


def run(job: Job) -> None:
    trt, cupy = _modules()
    line = bindings.api_line(job.line or bindings.lines_of(trt)[0])
    bindings.check_line(line, bindings.lines_of(trt), f"the installed TensorRT {trt.__version__}")
    cupy.cuda.Device(int(job.backend.partition(":")[2] or 0)).use()
    path, logger = model_file(job.model), trt.Logger(trt.Logger.WARNING)
    job.begin(Evidence.REAL_RUNTIME, {"TensorRT": trt.__version__})
    owner = open_owner(job, line)
    engine = context = None
    try:
        plan, feeds = (
            (path.read_bytes(), None) if _is_plan(path) else _build(job, trt, owner, logger, path)
        )
        with job.phase("create"):
            engine = _deserialise(owner.attach(trt.Runtime(logger)), plan, path)
            context = _Context(job, trt, cupy, engine, owner._link.native)
        feeds = feeds or _engine_feeds(job, trt, engine)
        for index in range(job.runs):
            feed = feeds.arrays(index)
            with job.run(index, owner._link.native, feeds.shapes(index)):
                job.outputs(context.execute(feed))
                after_run(job, owner)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # they hold the engine
        raise
    finally:
        with job.phase("release"):
            if context is not None:
                context.close()
            del context, engine
            owner.detach()
            owner.dispose()
