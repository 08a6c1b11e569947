"""Builds a plan from ONNX with the real TensorRT, by each API line's rules."""

from pathlib import Path
from typing import Any

import numpy as np

from inspector.errors import InputError
from inspector.runtimes.feeds import Feeds
from inspector.runtimes.protocol import ModelInput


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


def model_input(trt: Any, name: str, dtype: Any, shape: Any, symbols: list[str]) -> ModelInput:
    sizes = tuple(size if size >= 0 else symbols[at] for at, size in enumerate(shape))
    return ModelInput(name, np.dtype(trt.nptype(dtype)).name, sizes)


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
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RuntimeError("TensorRT could not build the model. Its log has the reason.")
    return plan
