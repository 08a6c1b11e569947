"""CuPy, on its own memory pool or straight on the engine."""

from inspector.runtimes.protocol import Runtime
from inspector.runtimes.settings import Setting

RUNTIME = Runtime(
    name="cupy",
    title="CuPy",
    driver="inspector.runtimes.cupy.driver",
    check="cupy-array",
    models=("array", "matmul", "fft"),
    backends=("cupy", "cuda"),
    takes_pool=False,
    needs_gpu=True,
    module="cupy",
    distributions=("cupy-cuda13x", "cupy-cuda12x", "cupy"),
    extra="cuda13",
    own_settings=(
        Setting(
            "side",
            "Array side",
            "The number of rows and of columns in the largest array.",
            "count",
            2048,
            (),
            4,
            1 << 20,
        ),
        Setting(
            "pool_limit",
            "Pool limit",
            "The most that the pool may hold. 0 means no limit.",
            "size",
            0,
        ),
        Setting("shrinkage", "Shrinkage", "Free the pool's cache after each run.", "switch", False),
    ),
)
