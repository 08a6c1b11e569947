"""What `allocscope run` costs an unmodified program, beside memray and heaptrack."""

import contextlib
import re
import statistics
import subprocess
import sys

from benchmarks.harness import HERE, Figure, output
from benchmarks.rounds import LOOPS

from inspector import load
from inspector.analysis.allocations import made_between
from inspector.analysis.breakdown import shares
from inspector.analysis.phases import phases
from support.cli import COMMAND

_WARM_ROUNDS = 10


def _command(bench, tool, *flags):
    """What comes before a Python script. Native stacks are on for all, as they are for us."""
    path = bench.folder / f"observed-by-{tool}"
    return {
        "alone": [sys.executable],
        "ours": [*COMMAND, "run", "-o", f"{path}.allocs", *flags, "--", sys.executable],
        "memray": [sys.executable, "-m", "memray", "run", "--native", "-qfo", path],
        "heaptrack": ["heaptrack", "-o", path, sys.executable],
    }[tool]


def _one_round(process):
    print(file=process.stdin, flush=True)
    return next(float(line.split()[1]) for line in process.stdout if line.startswith("took"))


def _slowdowns(bench, work, tools, rounds):
    """The processes take turns, so each round is compared with one done a moment before."""
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        running = {
            tool: stack.enter_context(
                subprocess.Popen(
                    [*_command(bench, tool), HERE / "rounds.py", work], text=True, **pipes
                )
            )
            for tool in ("alone", *tools)
        }
        took = [
            {t: _one_round(p) for t, p in running.items()} for _ in range(_WARM_ROUNDS + rounds)
        ]
        for process in running.values():
            process.communicate()
    took = took[_WARM_ROUNDS:]
    return {t: statistics.median(each[t] / each["alone"] for each in took) for t in tools}


def _figure(bench, name, work, rounds, most):
    # The peers run apart from us, because their helper processes go on working between rounds.
    ours = statistics.median(
        _slowdowns(bench, work, ["ours"], rounds)["ours"] for _ in range(bench.repeats)
    )
    peers = {t: _slowdowns(bench, work, [t], rounds // 4)[t] for t in ("memray", "heaptrack")}
    beside = ", ".join(f"{tool} {ratio:.2f}" for tool, ratio in peers.items())
    return Figure(name, f"{ours:.3f} times", beside, f"{most} times", ours <= most)


def latency(bench):
    from huggingface_hub import hf_hub_download

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    figure = _figure(bench, "MiniLM 1×128 under `allocscope run`, nodes named", model, 200, 1.02)
    trace = load(bench.folder / "observed-by-ours.allocs")
    last_run = [phase for phase in phases(trace) if phase.is_run][-1]
    made = shares(trace, made_between(trace, last_run.begin, last_run.end, "host"), "op type")
    assert {share.name for share in made} - {"no op"}, "the last run's allocations have no nodes"
    yield figure


def loops(bench):
    for name in LOOPS:
        yield _figure(bench, f"A Python loop: {name}", name, 20, 1.15)


def every_block(bench):
    def under_ours(*flags):
        command = *_command(bench, "ours", *flags)[:-1], bench.program, bench.pairs, 1
        return int(re.search(r"took (\d+)", output(*command))[1])

    took = bench.medians(
        malloc=lambda: bench.churn("malloc"),
        sampled=under_ours,
        all=lambda: under_ours("--heap", "all"),
        heaptrack=lambda: bench.churn("heaptrack"),
    )
    added = {name: (ns - took["malloc"]) / (2 * bench.pairs) for name, ns in took.items()}
    beside = f"heaptrack {added['heaptrack']:.0f} ns"
    yield Figure("Cost added per malloc or free", f"{added['sampled']:.1f} ns", beside, "", None)
    is_met = added["all"] <= added["heaptrack"] / 2
    name = "The same with `--heap all`"
    yield Figure(name, f"{added['all']:.0f} ns", beside, "half of heaptrack's", is_met)
