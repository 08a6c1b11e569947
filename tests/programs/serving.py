"""What the programs in this folder share. They run in a folder that `support.programs` fills."""

import numpy as np
import onnxruntime as ort

WIDTH = 256


def options(**values):
    chosen = ort.SessionOptions()
    chosen.intra_op_num_threads = 1
    for name, value in values.items():
        setattr(chosen, name, value)
    return chosen


def load(model="model.onnx", chosen=None):
    return ort.InferenceSession(model, chosen or options(), ["CPUExecutionProvider"])


def feed(rows=8):
    return {"x": np.linspace(-1, 1, rows * WIDTH, dtype=np.float32).reshape(rows, WIDTH)}


def digest(outputs):
    return float(outputs[0].sum()).hex()


def share_an_arena(**config):
    """Returns options that join it."""
    kind, memory = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, ort.OrtMemType.DEFAULT
    ort.create_and_register_allocator(
        ort.OrtMemoryInfo("Cpu", kind, 0, memory), ort.OrtArenaCfg(config)
    )
    chosen = options()
    chosen.add_session_config_entry("session.use_env_allocators", "1")
    return chosen
