"""What an owner and its recording cost for each event."""

import re
import statistics

from benchmarks.harness import Figure, output, python

from inspector import load
from inspector.engine.backends import cuda_device_count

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
            "0.3 of memray's",
            ours <= 0.3 * memray and not dropped,
        )


def owners(bench):
    def times(threads):
        path = bench.folder / "recording"
        text = output(bench.program, bench.pairs, threads, path, threads)
        return [int(ns) / (2 * bench.pairs) for ns in re.findall(r"\d+", text)]

    rounds = [times(1) + times(8) for _ in range(bench.repeats)]
    one_wall, one_cpu, wall, cpu = map(statistics.median, zip(*rounds, strict=True))
    yield Figure(
        "CPU time per event, 8 threads on their own owners",
        f"{cpu:.0f} ns, and {wall:.0f} ns of wall time",
        f"one thread {one_cpu:.0f} ns, and {one_wall:.0f} ns",
        "1.5 times",
        cpu <= 1.5 * one_cpu,
    )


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
