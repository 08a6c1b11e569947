"""TensorRT: the real one for a model, where it and a GPU are there, and scripts anywhere."""

from inspector.runtimes.protocol import Runtime
from inspector.runtimes.settings import Setting
from inspector.runtimes.tensorrt import mode_pairs

SCRIPTS = ("serve", "build", "early-dispose", "refused", "dry-run")
DEFAULT_LINE = 10

RUNTIME = Runtime(
    name="tensorrt",
    title="TensorRT",
    driver="inspector.runtimes.tensorrt.driver",
    sweep_axes=lambda _: (
        ({"pool": ""}, {"pool": "best-fit"}),
        ({"mode": "Session_Memory_Collect"},),
        ({"mode": "Session_Resize_Defer"},),
    ),
    sweep_code=lambda _, modes: (
        [
            "context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)",  # noqa: E501
            "size = context.update_device_memory_size_for_shapes()  # then call set_device_memory",
        ]
        * ("Session_Resize_Defer" in modes)
    ),
    check="tensorrt-serve",
    suffixes=(".onnx", ".engine", ".plan", ".trt"),
    models=(*SCRIPTS, "transformer", "convnet"),
    scripts=SCRIPTS,
    backends=("host", "cuda", "cupy", "virtual"),
    backend_rule="automatic",
    api_lines=(8, 10, 11),
    script_line=DEFAULT_LINE,
    distributions=("tensorrt", "tensorrt-cu13", "tensorrt-cu12", "tensorrt-rtx"),
    modes=mode_pairs.PAIRS,
    lacks={"Callbacks": "TensorRT does not tell its allocator which layer is asking."},
    own_settings=(
        Setting("engines", "Engines", "How many engines the script loads.", "count", 2, (), 1, 64),
        Setting(
            "weights", "Weights", "The size of each engine that the script loads.", "size", 8 << 20
        ),
        Setting(
            "workspace",
            "Workspace",
            "The most scratch memory that a real build may use. 0 means no limit.",
            "size",
            0,
        ),
    ),
)
