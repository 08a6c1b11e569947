"""What recording costs the observed program."""

import json
import statistics

from benchmarks.harness import Figure, python

from inspector import load
from inspector.engine.backends import cuda_device_count

_LATENCY = """
import json, sys, tempfile, time, contextlib
from pathlib import Path
import numpy as np, onnxruntime as ort
from inspector.engine import journal
from inspector.runtimes.observing import patching, phases, recording, stacks
from inspector.runtimes.ort import hooks

def session(folder=None, is_observed=True):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if is_observed:
        recording.current = recording.Recording(folder=folder)
        watches.enter_context(hooks.watching())
    made = ort.InferenceSession(sys.argv[1], options)
    feed = {entry.name: np.ones((1, 128), np.int64) for entry in made.get_inputs()}
    return lambda: made.run(None, feed)

with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as watches:
    runs = {"alone": session(is_observed=False)}
    journal.start(Path(folder, "recording"))
    runs |= {"release": session(), "debug": session(Path(folder))}
    times = {name: [] for name in runs}
    for _ in range(60):  # within the runs that Debug profiles
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    print(json.dumps({name: float(np.median(each[5:])) for name, each in times.items()}))
"""
_CUPY = """
import contextlib, sys, tempfile, time, cupy, inspector
with tempfile.TemporaryDirectory() as folder:
    with inspector.record(folder + "/a.allocs") if sys.argv[1] == "1" else contextlib.nullcontext():
        arrays = [cupy.ones((side, side), cupy.float32) for side in (1024, 2048, 4096)]
        for rounds in (5, 100):
            cupy.cuda.Device().synchronize()
            start = time.perf_counter()
            for array in arrays * rounds:
                cupy.tanh(array @ array * 1e-4 + 1).sum()
            cupy.cuda.Device().synchronize()
        print(time.perf_counter() - start)
"""


def cost(bench):
    for threads in (1, 2):
        tools = ("malloc", "recording", "memray", "heaptrack")
        took = bench.medians(**{t: lambda t=t, n=threads: bench.churn(t, n) for t in tools})
        ours, memray, heaptrack = (
            (took[t] - took["malloc"]) / (2 * bench.pairs) for t in tools[1:]
        )
        (state,) = load(bench.folder / "recording").owner_states()
        dropped = 2 * bench.pairs - state.allocation_count - state.free_count
        yield Figure(
            f"Cost added per event, {threads} thread{'s' * (threads > 1)}",
            f"{ours:.0f} ns, {dropped} dropped",
            f"memray {memray:.0f} ns, heaptrack {heaptrack:.0f} ns",
            "half of memray's",
            ours <= memray / 2 and not dropped,
        )


def latency(bench):
    from huggingface_hub import hf_hub_download

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    rounds = [json.loads(python(_LATENCY, model)) for _ in range(bench.repeats)]
    alone = statistics.median(each["alone"] for each in rounds)
    for mode in ("release", "debug"):
        ratio = statistics.median(each[mode] / each["alone"] for each in rounds)
        target = ("1.02 times", ratio <= 1.02) if mode == "release" else ("", None)
        name = f"MiniLM 1×128 under Session_{mode.title()}"
        yield Figure(name, f"{ratio:.3f} times", f"unobserved {alone * 1000:.1f} ms", *target)


def gpu(bench):
    name = "A CuPy workload, recorded"
    if not cuda_device_count():
        yield Figure(name, "not measured: no GPU", "", "1.05 times", None)
        return
    took = bench.medians(
        alone=lambda: float(python(_CUPY, 0)), ours=lambda: float(python(_CUPY, 1))
    )
    ratio, peer = took["ours"] / took["alone"], f"CuPy's default pool {took['alone']:.2f} s"
    yield Figure(name, f"{ratio:.3f} times", peer, "1.05 times", ratio <= 1.05)
