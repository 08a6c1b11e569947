"""MNN, on its CPU back end."""

import os

from inspector.runtimes.mnn import tuning
from inspector.runtimes.protocol import Runtime
from inspector.runtimes.settings import Setting

# MNN's extensions ask for an executable stack, which glibc 2.41 and later give only at start-up.
_TUNABLES = ":".join(filter(None, (os.environ.get("GLIBC_TUNABLES"), "glibc.rtld.execstack=2")))

RUNTIME = Runtime(
    name="mnn",
    title="MNN",
    driver="inspector.runtimes.mnn.driver",
    sweep_axes=tuning.AXES,
    sweep_code=tuning.code,
    check="mnn-convnet",
    suffixes=(".mnn", ".onnx"),
    models=("transformer", "convnet"),
    module="MNN",
    distributions=("MNN",),
    extra="mnn",
    environment={"GLIBC_TUNABLES": _TUNABLES},
    modes={
        "Callbacks": "Record each op's span and its tensors' places (Debug), or not.",
        "Input": "Inputs lie in the session's memory (Inside), or in the user's own.",
        "Output": "Outputs lie in the arena (Inside), or have blocks that outlive a resize.",
        "Resize": "Plan memory at creation (Direct), or at the first resize.",
        "Back end": "No effect: the CPU back end is the only one used.",
        "Memory": "Free unused blocks after each resize (Collect), or keep them.",
        "Codegen": "No effect: MNN's wheel is built without codegen.",
        "Resize steps": "Trace which ops change with the shapes, then plan the others once.",
        "Forward": "Run as a Module, which allocates and computes in two calls or in one.",
    },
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
