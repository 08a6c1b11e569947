"""Builds a plan from ONNX with the real TensorRT, by each API line's rules."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from inspector.engine import journal
from inspector.errors import InputError
from inspector.runtimes.feeds import Feeds
from inspector.runtimes.protocol import ModelInput

# NumPy lacks these, so `trt.nptype` raises TypeError for them.
_NARROW_FLOATS = {"BF16": "bfloat16", "FP8": "float8_e4m3fn", "E8M0": "float8_e8m0fnu"}


def parse(trt: Any, builder: Any, logger: Any, path: Path) -> tuple[Any, Any]:
    """The network, and its parser, which owns the weights and must outlive the build."""
    # Line 8 needs this flag, line 10 ignores it and line 11 has dropped it.
    is_line_8 = trt.__version__.startswith("8.")
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH) if is_line_8 else 0
    network = builder.create_network(flags)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(path)):
        reason = parser.get_error(0).desc() if parser.num_errors else "it is not an ONNX model"
        raise InputError(f"TensorRT cannot read {path}: {reason}")
    return network, parser


def numpy_type(trt: Any, name: str, dtype: Any) -> np.dtype[Any]:
    """The type of the elements of the input or output `name`."""
    if dtype.name in _NARROW_FLOATS:
        try:
            import_module("ml_dtypes")  # which teaches NumPy their names
        except ImportError:
            raise InputError(f"{name!r} holds {dtype.name}: pip install ml-dtypes") from None
        return np.dtype(_NARROW_FLOATS[dtype.name])
    try:
        return np.dtype(trt.nptype(dtype))  # type: ignore[no-any-return]
    except TypeError:
        raise InputError(
            f"{name!r} holds {dtype.name}, which workloads do not support. Record your own "
            "program with `allocscope run`."
        ) from None


def model_input(trt: Any, name: str, dtype: Any, shape: Any, symbols: list[str]) -> ModelInput:
    sizes = tuple(size if size >= 0 else symbols[at] for at, size in enumerate(shape))
    return ModelInput(name, numpy_type(trt, name, dtype).name, sizes)


def network_inputs(trt: Any, network: Any) -> list[ModelInput]:
    found = []
    for tensor in map(network.get_input, range(network.num_inputs)):
        symbols = [
            tensor.get_dimension_name(at) or "" if size < 0 else ""
            for at, size in enumerate(tensor.shape)
        ]
        found.append(model_input(trt, tensor.name, tensor.dtype, tensor.shape, symbols))
    return found


def build(trt: Any, builder: Any, network: Any, feeds: Feeds, workspace: int) -> Any:
    """A plan whose one profile spans the shapes of all runs."""
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    if workspace:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
    steps = [feeds.shapes(run) for run in range(max(1, feeds.period))]
    for entry in network_inputs(trt, network):
        if any(isinstance(size, str) for size in entry.shape):
            shapes = np.array([step[entry.name] for step in steps])
            least, most = shapes.min(0).tolist(), shapes.max(0).tolist()
            profile.set_shape(entry.name, least, most, most)
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.is_shape_tensor:  # its values are sizes, so the profile must span those too
            if (given := feeds.given(tensor.name)) is None:
                given = feeds.give(tensor.name, np.ones(steps[0][tensor.name]))
                journal.remark(
                    f"The values of {tensor.name} are sizes, and were taken as 1. "
                    "Give the real ones with --inputs."
                )
            values = given.reshape(-1).tolist()
            profile.set_shape_input(tensor.name, values, values, values)
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RuntimeError("TensorRT could not build the model. Its log has the reason.")
    return plan
