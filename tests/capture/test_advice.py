"""Each kind of advice is taken from a finding and applied, and memory falls."""

import re
import subprocess
import sys

import numpy as np
import pytest

import inspector
from inspector.analysis.findings import findings
from inspector.analysis.report import report
from inspector.runtimes import find
from support.cli import allocscope
from support.programs import PROGRAMS, write_model
from support.recording import run_workload

onnx = pytest.importorskip("onnx")
verify = pytest.mark.verify
PROGRAM = PROGRAMS / "advised.py"


def write_graph(path, nodes, weights, **saving):
    """Nodes are "OP OUTPUT INPUT…", from x of rows × 256 to y. Weights are given by shape."""
    helper, rng = onnx.helper, np.random.default_rng(0)
    attributes = {"Concat": {"axis": 1}, "ReduceMax": {"axes": [1]}}
    made = [
        helper.make_node(op, inputs, [output], output, **attributes.get(op, {}))
        for op, output, *inputs in map(str.split, nodes)
    ]
    tensors = [
        onnx.numpy_helper.from_array(rng.random(shape, np.float32), name)
        for name, shape in weights.items()
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", 256])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(made, "graph", [x], [y], tensors)
    versions = {"opset_imports": [helper.make_opsetid("", 17)], "ir_version": 8}
    onnx.save(helper.make_model(graph, **versions), path, **saving)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    write_model(folder / "model.onnx")
    joined = ["MatMul a x w", "Sigmoid b a", "Concat c a b", "ReduceMax y c"]
    write_graph(folder / "joined.onnx", joined, {"w": (256, 1024)})
    pinning = ["MatMul a x w", "ReduceMax b a", "Concat y x b"]
    write_graph(folder / "pinning.onnx", pinning, {"w": (256, 4000)})
    wide = ["MatMul y x w"], {"w": (256, 40_000)}
    write_graph(folder / "large.onnx", *wide)
    write_graph(folder / "external.onnx", *wide, save_as_external_data=True, location="weights")
    return folder


def mebibytes(folder, *arguments):
    """What the program ends with when it runs alone."""
    command = [sys.executable, str(PROGRAM), *arguments]
    return int(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


@pytest.mark.parametrize(
    ("trouble", "kind", "words", "is_code", "saved_mebibytes"),
    [
        ("repeated_shape", "pool-retention", "memory pattern off", True, 50),
        ("overlapping_runs", "growth", "fewer runs at once", True, 50),
        *(
            pytest.param(*row, marks=verify)
            for row in (
                ("kept_outputs", "leak", "from `KEPT`", True, 25),
                ("collected_locally", "leak", "function that returns", False, 25),
                ("growing_array", "leak", "limit on how large", False, 25),
                ("filling_cache", "growth", "lower the bound", False, 25),
                ("lost_blocks", "leak", "does not free it", False, 30),
                ("waiting_threads", "leak", "join each thread", False, 10),
                ("kept_sessions", "leak", "Create the session once", False, 30),
                ("growing_shapes", "growth", "largest shape first", False, 20),
                ("growing_state", "growth", "limit on the size", False, 10),
                ("one_large_run", "pool-retention", "Shrink the arena", True, 100),
                ("pinned_arena", "pool-retention", "Turn the arena off", True, 100),
                ("freed_heap", "untracked", "malloc_trim", True, 80),
                ("three_sessions", "duplicate-weights", "Share one session", False, 60),
                ("three_sessions", "duplicate-weights", "disable_prepacking", True, 60),
                ("model_bytes", "kept-model-bytes", "Pass the model's path", False, 30),
                ("model_bytes", "kept-model-bytes", "_model_bytes", True, 30),
            )
        ),
    ],
)
def test_advice_for_a_program_saves_memory(folder, trouble, kind, words, is_code, saved_mebibytes):
    path = folder / f"{trouble}.allocs"
    allocscope("run", "-o", path, PROGRAM, trouble, cwd=folder)
    found = findings(inspector.load(path))
    steps = [each.next_step for each in found if each.kind == kind and words in each.next_step]
    assert steps, found
    cure = re.findall("`(.*?)`", steps[0])[-1] if is_code else "cured"
    assert mebibytes(folder, trouble) - mebibytes(folder, trouble, cure) >= saved_mebibytes


@pytest.mark.parametrize(
    ("model", "runs", "settings", "kind", "label"),
    [
        ("joined", 3, {}, "pool-retention", "Memory pattern"),
        *(
            pytest.param(*row, marks=verify)
            for row in (
                ("joined", 1, {}, "pool-retention", "Shrinkage"),
                ("model", 8, {"keep_outputs": True}, "leak", "Keep outputs"),
                ("pinning", 1, {"keep_outputs": True, "shrinkage": True}, "fragmentation", "Arena"),
            )
        ),
    ],
)
def test_advice_for_a_workload_names_a_control_that_saves_memory(
    folder, model, runs, settings, kind, label
):
    def run(**changes):
        given = {"runs": runs, "threads": 1, "dims": {"rows": 8192}, "settings": settings | changes}
        return run_workload(folder / f"{model}.onnx", **given)

    def reserved_after_runs(trace):
        return report(trace)["phases"][-2]["end_reserved_bytes"]

    before = run()
    step = next(each.next_step for each in findings(before) if each.kind == kind)
    [(name, value)] = re.findall(r"--set (\w+)=(\w+)", step)
    assert find("onnxruntime").settings[name].label == label and label in step
    assert reserved_after_runs(run(**{name: value})) < 0.75 * reserved_after_runs(before)
