"""Uses ONNX Runtime in one of its less plain ways, by name."""

import json
import multiprocessing
import os
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime as ort
from serving import digest, feed, load, options, share_an_arena


def serve(session, sizes=(8, 8), run_options=None):
    for rows in sizes:
        print(digest(session.run(None, feed(rows), run_options)), flush=True)


def reused_options():
    chosen = options(enable_mem_pattern=False, logid="mine")
    first = load(chosen=chosen)
    share_an_arena()
    for session in (first, load(chosen=chosen), load(chosen=first.get_session_options())):
        for seen in (chosen, session.get_session_options()):
            print(
                seen.enable_mem_pattern, seen.logid, seen.enable_profiling, seen.profile_file_prefix
            )
        print(repr(session.end_profiling()), session.get_profiling_start_time_ns())
        serve(session)


def shrinkage():
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    serve(load(), (8, 4096, 8), run_options)


def no_arena():
    serve(load(chosen=options(enable_cpu_mem_arena=False)))


def shared_arena():
    chosen = share_an_arena()
    for session in (load(chosen=chosen), load("1/model.onnx", chosen), load()):
        serve(session)


def own_profile():
    session = load(chosen=options(enable_profiling=True, profile_file_prefix=f"own{os.getpid()}"))
    serve(session, [8] * 120)
    print([event["name"] for event in json.loads(Path(session.end_profiling()).read_text())])


def set_providers():
    session = ort.InferenceSession("model.onnx")
    serve(session)
    session.set_providers(["CPUExecutionProvider"])
    serve(session)


def other_calls():
    session = load(chosen=options(intra_op_num_threads=2))
    binding, values = (
        session.io_binding(),
        [ort.OrtValue.ortvalue_from_numpy(feed(n)["x"]) for n in (2, 4)],
    )
    x = feed(3)["x"]
    for bind in (
        lambda: binding.bind_cpu_input("x", x[:1]),
        lambda: binding.bind_ortvalue_input("x", values[0]),
        lambda: binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data),
    ):
        bind()
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        print(digest(binding.copy_outputs_to_cpu()))
    print(digest([session.run_with_ort_values(None, {"x": values[1]})[0].numpy()]))
    done, inputs = threading.Event(), feed(5)
    session.run_async(["y"], inputs, lambda out, *_: (print(digest(out)), done.set()), None)
    done.wait()
    try:
        session.run(None, {"x": np.zeros(6, np.float32)})
    except Exception as error:
        print(type(error).__name__, error)


def fork():
    session = load()
    serve(session)
    if not (child := os.fork()):
        serve(session, [16] * 120)
        serve(load())
        sys.exit(5)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    serve(session, [32])


def work(rows):
    return digest(load().run(None, feed(rows)))


def processes():
    print(work(8))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(work, (8, 16)))


def crash():
    session = load()
    serve(session)
    os.abort()


def own_recording():
    import inspector

    with inspector.record("own.allocs"):
        serve(load())
    trace = inspector.load("own.allocs")
    print(trace.complete, trace.owner_states()[0].allocation_count)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
