"""ONNX Runtime, on its CPU or CUDA provider."""

from inspector.runtimes.ort import mode_pairs, tuning
from inspector.runtimes.ort.tuning import LEVELS, STRATEGIES
from inspector.runtimes.protocol import Runtime
from inspector.runtimes.settings import Setting

RUNTIME = Runtime(
    name="onnxruntime",
    title="ONNX Runtime",
    driver="inspector.runtimes.ort.driver",
    sweep_axes=tuning.axes,
    sweep_code=tuning.code,
    check="convnet",
    suffixes=(".onnx", ".ort"),
    models=("transformer", "convnet"),
    backends=("arena", "host"),
    module="onnxruntime",
    distributions=("onnxruntime", "onnxruntime-gpu"),
    extra="onnx",
    environment={"ORT_DISABLE_TELEMETRY": "1"},
    modes=mode_pairs.PAIRS,
    lacks={
        "Input": "ONNX Runtime's CPU inputs are always the user's own.",
        "Resize": "ONNX Runtime plans memory during a run, and has no resize step.",
    },
    own_settings=(
        Setting(
            "provider",
            "Provider",
            "Compute on the CPU, or on an NVIDIA GPU.",
            "choice",
            "cpu",
            ("cpu", "cuda"),
        ),
        Setting("device_id", "GPU", "Which GPU the CUDA provider uses.", "count", 0, most=999),
        Setting(
            "arena",
            "Arena",
            "Keep freed blocks in ONNX Runtime's cache, for later requests.",
            "switch",
            True,
        ),
        Setting(
            "arena_extend_strategy",
            "Extend strategy",
            "How much the arena takes when it grows.",
            "choice",
            STRATEGIES[0],
            STRATEGIES,
        ),
        Setting(
            "initial_chunk",
            "Initial chunk",
            "The size of the first region that the arena takes.",
            "size",
            1 << 20,
        ),
        Setting(
            "arena_limit",
            "Arena limit",
            "The most that the arena may hold. 0 means no limit.",
            "size",
            0,
            other_name="gpu_mem_limit",
        ),
        Setting(
            "shrinkage",
            "Shrinkage",
            "Give the arena's unused regions back after each run.",
            "switch",
            False,
        ),
        Setting(
            "memory_pattern",
            "Memory pattern",
            "When an input shape repeats, put all its tensors into one planned block.",
            "switch",
            True,
        ),
        Setting(
            "keep_outputs",
            "Keep outputs",
            "Keep every run's outputs, as a program with a leak would.",
            "switch",
            False,
        ),
        Setting(
            "prepacking",
            "Prepacking",
            "Copy weights into the layout that is fastest for the kernels.",
            "switch",
            True,
        ),
        Setting(
            "optimization",
            "Optimisation",
            "How much ONNX Runtime rewrites the graph before it runs it.",
            "choice",
            "all",
            LEVELS,
        ),
    ),
)
