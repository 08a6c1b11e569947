"""A program that runs workloads on stock MNN and then through the driver, and compares outputs.

    python mnn_outputs.py WORKLOAD FLAGS_JSON MODE_SETS_JSON

It prints a line for each set of modes: `equal`, `different`, or why it was refused.
"""

import json
import sys
import tempfile
from pathlib import Path

import MNN
import numpy as np

from inspector import InputError
from inspector.engine import journal
from inspector.runtimes.feeds import Feeds
from inspector.runtimes.mnn import driver
from inspector.runtimes.mnn.convert import converted
from inspector.runtimes.models import model_file
from inspector.workloads.sources import resolve
from inspector.workloads.worker import job_for


class Unsteered:
    def wait(self, seconds):
        pass

    def send(self, **message):
        pass


def stock_outputs(workload):
    """In MNN's default modes. One session serves all runs, as its first shape picks kernels."""
    path, inputs = converted(model_file(workload.model), MNN.version())
    feeds, arrays = Feeds(workload.input_shapes, inputs, 0), []
    net = MNN.Interpreter(str(path))
    session = net.createSession({"numThread": workload.threads})
    for run in range(workload.runs):
        feed = feeds.arrays(run)
        for name, array in feed.items():
            net.resizeTensor(net.getSessionInput(session, name), array.shape)
        net.resizeSession(session)
        for name, array in feed.items():
            tensor = net.getSessionInput(session, name)
            data = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
            kinds = tensor.getDataType(), tensor.getDimensionType()
            tensor.copyFrom(MNN.Tensor(array.shape, kinds[0], data, kinds[1]))
        assert net.runSession(session) == 0
        for _, tensor in sorted(net.getSessionOutputAll(session).items()):
            host = MNN.Tensor(tensor.getShape(), tensor.getDataType(), tensor.getDimensionType())
            tensor.copyToHostTensor(host)
            arrays.append(host.getNumpyData().copy())
    return arrays


def our_outputs(workload):
    arrays = []
    with tempfile.TemporaryDirectory() as folder:
        job = job_for(workload, Unsteered(), Path(folder) / "recording")
        job.outputs = arrays.extend
        try:
            driver.run(job)
        finally:
            journal.stop()
    return arrays


def main(source, flags, mode_sets):
    expected = stock_outputs(resolve(source, flags))  # before MNN's allocations are intercepted
    assert all(np.isfinite(array).all() and array.any() for array in expected)
    for modes in mode_sets:
        settings = {"eager_allocator": "eager" in modes}
        chosen = {"modes": [str(mode) for mode in modes if mode != "eager"], "settings": settings}
        try:
            actual = our_outputs(resolve(source, flags | chosen))
            is_equal = len(actual) == len(expected) and all(map(np.array_equal, actual, expected))
            verdict = "equal" if is_equal else "different"
        except InputError as error:
            verdict = str(error)
        print("result:", json.dumps([modes, verdict]), file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], *map(json.loads, sys.argv[2:]))
