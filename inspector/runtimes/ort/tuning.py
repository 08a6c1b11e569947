"""What a sweep tries on ONNX Runtime, and the plain Python that does the same."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from inspector.runtimes.protocol import Axes

STRATEGIES = ("next_power_of_two", "same_as_requested")
LEVELS = ("disable", "basic", "extended", "all")
LEVEL_NAMES = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")

FIRST_REGION = 1 << 20
_CUDA_STRATEGIES = ("kNextPowerOfTwo", "kSameAsRequested")

# The strategy and the memory pattern interact, so they are tried as one choice.
_AXES = (
    (
        {"arena": False},
        {"arena": False, "memory_pattern": False},
        {"arena_extend_strategy": "same_as_requested"},
        {"arena_extend_strategy": "same_as_requested", "memory_pattern": False},
        {"memory_pattern": False},
    ),
    ({"mode": "Session_Memory_Collect"},),
    ({"prepacking": False},),
    ({"optimization": "basic"},),
)


def axes(values: Mapping[str, Any]) -> Axes:
    if values["provider"] == "cpu":
        return _AXES
    # A GPU always has an arena, and its kernels do not prepack.
    kept = (tuple(c for c in axis if not c.keys() & {"arena", "prepacking"}) for axis in _AXES)
    return tuple(filter(None, kept))


def cuda_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """The provider's options that differ from their defaults."""
    strategy = STRATEGIES.index(values["arena_extend_strategy"])
    options = {
        "device_id": values["device_id"],
        "gpu_mem_limit": values["arena_limit"],
        "arena_extend_strategy": strategy and _CUDA_STRATEGIES[strategy],
    }
    return {key: value for key, value in options.items() if value}


def arena_config(values: Mapping[str, Any]) -> dict[str, int]:
    return {
        "arena_extend_strategy": STRATEGIES.index(values["arena_extend_strategy"]),
        "initial_chunk_size_bytes": values["initial_chunk"],
        "max_mem": values["arena_limit"],
    }


def code(values: Mapping[str, Any], modes: Collection[str]) -> list[str]:
    found = [
        "import onnxruntime as ort",
        "options = ort.SessionOptions()",
        "run_options = ort.RunOptions()",
    ]
    defaults = {"arena_extend_strategy": 0, "initial_chunk_size_bytes": FIRST_REGION, "max_mem": 0}
    config = {key: value for key, value in arena_config(values).items() if value != defaults[key]}
    arena, providers = "cpu:0", ""
    if values["provider"] == "cuda":
        arena, providers = f"gpu:{values['device_id']}", ", providers"
        found.append(f'providers = [("CUDAExecutionProvider", {json.dumps(cuda_options(values))})]')
    elif not values["arena"]:
        found.append("options.enable_cpu_mem_arena = False")
    elif config:
        found += [
            'cpu = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)',  # noqa: E501
            f"ort.create_and_register_allocator(cpu, ort.OrtArenaCfg({config}))",
            'options.add_session_config_entry("session.use_env_allocators", "1")',
        ]
    if not values["memory_pattern"]:
        found.append("options.enable_mem_pattern = False")
    if not values["prepacking"]:
        found.append('options.add_session_config_entry("session.disable_prepacking", "1")')
    if values["optimization"] != "all":
        level = LEVEL_NAMES[LEVELS.index(values["optimization"])]
        found.append(f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}")
    if values["arena"] and (values["shrinkage"] or "Session_Memory_Collect" in modes):
        found.append(
            f'run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "{arena}")'
        )
    use = f"# ort.InferenceSession(model, options{providers}).run(None, inputs, run_options)"
    return [*found, use]
