"""Runs sessions on ONNX Runtime's CUDA provider, and prints the device's used bytes as it goes.

    on_cuda.py MODEL JSON

It runs on a card, or over the doubles of tests/support/ort_gpu.py, whose totals are exact.
"""

import ctypes
import json
import sys
import time

import numpy as np
import onnxruntime as ort

asked = json.loads(sys.argv[2])
options, device = asked.get("options", {}), asked.get("options", {}).get("device_id", 0)
library = f"libcudart.so.{ort.cuda_version.partition('.')[0]}"
try:
    cudart = ctypes.CDLL(library)
except OSError:
    ort.preload_dlls()
    cudart = ctypes.CDLL(library)


def used():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    cudart.cudaSetDevice(device)
    cudart.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value


seen = {"before": used(), "after_runs": [], "errors": []}
session_options, run_options = ort.SessionOptions(), ort.RunOptions()
session_options.log_severity_level = run_options.log_severity_level = 4
session_options.intra_op_num_threads = 1
session_options.enable_mem_pattern = asked.get("pattern", True)
if asked.get("shrinks"):
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", asked["shrinks"])
if asked.get("shares") or asked.get("registers"):
    info = ort.OrtMemoryInfo(
        "Cuda", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, device, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator_v2("CUDAExecutionProvider", info, {}, ort.OrtArenaCfg({}))
if asked.get("shares"):
    session_options.add_session_config_entry("session.use_env_allocators", "1")
if asked.get("own_stream"):
    stream = ctypes.c_void_p()
    cudart.cudaStreamCreate(ctypes.byref(stream))
    options["user_compute_stream"] = str(stream.value)
if asked.get("external"):
    libc = ctypes.CDLL(None)
    for key, function in (("gpu_external_alloc", libc.malloc), ("gpu_external_free", libc.free)):
        options[key] = str(ctypes.cast(function, ctypes.c_void_p).value)

sessions = [
    ort.InferenceSession(sys.argv[1], session_options, [("CUDAExecutionProvider", options)])
    for _ in range(asked.get("sessions", 1))
]
KEPT = []


def run(session, tokens):
    if not asked.get("keeps_outputs"):
        session.run(None, {"tokens": tokens}, run_options)
        return
    binding = session.io_binding()
    binding.bind_cpu_input("tokens", tokens)
    binding.bind_output(session.get_outputs()[0].name, "cuda", device)
    session.run_with_iobinding(binding, run_options)
    KEPT.append(binding.get_outputs()[0])


for length in asked["lengths"]:
    for session in sessions:
        assert session.get_providers()[0] == "CUDAExecutionProvider"
        session.disable_fallback()
        try:
            run(session, np.ones((8, length), np.int64))
        except Exception as error:
            seen["errors"].append(f"{type(error).__name__}: {error}")
        seen["after_runs"].append(used())
if asked.get("own_stream") and hasattr(cudart, "double_last_stream"):
    seen["used_own_stream"] = cudart.double_last_stream() == stream.value
time.sleep(asked.get("holds_seconds", 0))
del session, sessions
print(json.dumps(seen))
