"""The runtimes. Each declares a `Runtime`; only its driver and hooks import the runtime itself."""

from inspector.errors import choose
from inspector.runtimes import cupy, mnn, ort, synthetic, tensorrt
from inspector.runtimes.protocol import Runtime

# For a model file, the first that reads its kind is the default.
RUNTIMES = {
    runtime.name: runtime
    for runtime in (ort.RUNTIME, mnn.RUNTIME, tensorrt.RUNTIME, cupy.RUNTIME, synthetic.RUNTIME)
}


def find(name: object) -> Runtime:
    return RUNTIMES[choose("runtime", name, RUNTIMES)]
