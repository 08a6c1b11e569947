"""Does things that a careless recorder would change, by name, and prints all that it can see."""

import os
import resource
import sys
import threading
import traceback
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper
from serving import digest, feed, load, options

SHRINKAGE = "memory.enable_memory_arena_shrinkage"
ort.set_default_logger_severity(4)


def show_error(action):
    try:
        action()
    except Exception as error:
        frames = [Path(frame.filename).name for frame in traceback.extract_tb(error.__traceback__)]
        # What follows "Invoked with" has addresses in it.
        print(type(error), str(error).partition("Invoked with")[0], frames)
    else:
        print("no error")


def expanding_model():
    inputs = [helper.make_tensor_value_info("shape", TensorProto.INT64, [1])]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None])]
    nodes = [helper.make_node("ConstantOfShape", ["shape"], ["y"], "fill")]
    graph = helper.make_graph(nodes, "expanding", inputs, outputs)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def errors():
    for has_arena in (True, False):
        session = load(expanding_model(), options(enable_cpu_mem_arena=has_arena))
        for count in (2**59, 2**45):
            show_error(lambda s=session, n=count: s.run(None, {"shape": np.array([n])}))
    show_error(lambda: ort.InferenceSession("model.onnx", ["CPUExecutionProvider"]))
    show_error(lambda: ort.InferenceSession("missing.onnx"))
    show_error(lambda: ort.InferenceSession(b"no model"))
    session = load()
    show_error(lambda: session.run(None, feed(), "no options"))
    show_error(lambda: session.run(["missing"], feed()))
    show_error(lambda: session.io_binding().bind_cpu_input("x", None))
    show_error(lambda: session._sess.missing)
    show_error(lambda: ort.RunOptions().add_run_config_entry(1, 2))


def shared_options():
    chosen = options()
    threads = [threading.Thread(target=load, args=("model.onnx", chosen)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for each in (chosen, load(chosen=chosen).get_session_options()):
        print(each.enable_profiling, each.profile_file_prefix)
        show_error(lambda each=each: each.get_session_config_entry("session.use_env_allocators"))


def run_options():
    """Each of these options has its effect in a run that also asks for shrinkage."""
    session, chosen = load(), ort.RunOptions()
    chosen.add_run_config_entry(SHRINKAGE, "cpu:0")
    print(digest(session.run(None, feed(), chosen)), chosen.get_run_config_entry(SHRINKAGE))
    chosen.terminate = True
    show_error(lambda: session.run(None, feed(), chosen))
    chosen.terminate = False
    chosen.add_run_config_entry("gpu_graph_id", "no number")
    show_error(lambda: session.run(None, feed(), chosen))
    both = ort.RunOptions()
    both.add_run_config_entry(SHRINKAGE, "cpu:0;gpu:7")
    show_error(lambda: session.run(None, feed(), both))


def many_sessions():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    model, before = expanding_model(), os.listdir("/proc/self/fd")  # noqa: PTH208
    sessions = [load(model) for _ in range(1100)]
    print(sessions[-1].run(None, {"shape": np.array([2])}))
    print(os.listdir("/proc/self/fd") == before)  # noqa: PTH208


if __name__ == "__main__":
    globals()[sys.argv[1]]()
