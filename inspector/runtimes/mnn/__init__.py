"""MNN, on its CPU back end."""

import os

from inspector.runtimes.mnn import mode_pairs, tuning
from inspector.runtimes.protocol import Runtime
from inspector.runtimes.settings import Setting

# MNN's extensions ask for an executable stack, which glibc 2.41 and later give only at start-up.
_TUNABLES = ":".join(filter(None, (os.environ.get("GLIBC_TUNABLES"), "glibc.rtld.execstack=2")))

RUNTIME = Runtime(
    name="mnn",
    title="MNN",
    driver="inspector.runtimes.mnn.driver",
    sweep_axes=lambda _: tuning.AXES,
    sweep_code=tuning.code,
    check="mnn-convnet",
    suffixes=(".mnn", ".onnx"),
    models=("transformer", "convnet"),
    module="MNN",
    distributions=("MNN",),
    extra="mnn",
    environment={"GLIBC_TUNABLES": _TUNABLES},
    modes=mode_pairs.PAIRS,
    own_settings=(
        Setting(
            "eager_allocator",
            "Eager allocator",
            "Take a block for each tensor as it is planned, not one arena for all.",
            "switch",
            False,
        ),
    ),
)
