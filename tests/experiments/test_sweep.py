import json

import pytest

from inspector.experiments.sweep import Sweep
from inspector.experiments.trial import Trial
from inspector.runtimes.models import model_file
from inspector.workloads.sources import resolve
from support.cli import allocscope, python

LENGTHS = [32, 64, 128, 96, 256, 48, 384, 200, 320, 64]
# With no Allocscope: the most that the arena held, by ONNX Runtime's own profile.
UNOBSERVED = """
import json, sys, numpy as np
exec(sys.argv[1])
options.enable_profiling, options.profile_file_prefix = True, sys.argv[3]
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[2], options)
for length in json.loads(sys.argv[4]) * 2:
    feed = {i.name: np.ones((2, length), np.int64) for i in session.get_inputs()}
    session.run(None, feed, run_options)
events = json.load(open(session.end_profiling()))
assert "inspector" not in sys.modules
print(max(int(event["args"].get("mem_arena_held", 0)) for event in events))
"""


def held_unobserved(result, model, lengths, folder):
    arguments = "\n".join(result["paste"]), model, folder / "profile", json.dumps(lengths)
    return int(python(UNOBSERVED, *arguments).stdout)


def sweep(model, *flags):
    data = json.loads(allocscope("sweep", model, "--threads", 1, "--json", *flags).stdout)
    assert data["complete"] and all(result["outputs_agree"] for result in data["results"])
    return data


def exact_arena(data):
    wanted = {"arena_extend_strategy": "same_as_requested", "memory_pattern": False}
    return next(result for result in data["results"] if result["settings"] == wanted)


@pytest.mark.verify
def test_two_passes_are_made_and_the_pasted_lines_do_what_was_measured(tmp_path):
    model = model_file("transformer")
    data = sweep(model, "--dim", "batch=2", "--dim", "sequence=16,96,48", "--repeats", 2)
    results, best = data["results"], data["results"][0]
    given = next(result for result in results if not result["settings"])
    assert data["runs"] == 6 and best["repeats"] >= 2 and any(r["pareto"] for r in results)
    assert min(result["peak_reserved_bytes"] for result in results) < given["peak_reserved_bytes"]
    for result in (given, exact_arena(data)):
        assert (
            held_unobserved(result, model, [16, 96, 48], tmp_path) == result["peak_reserved_bytes"]
        )
    assert held_unobserved(best, model, [16, 96, 48], tmp_path) <= best["peak_reserved_bytes"]


@pytest.mark.verify
@pytest.mark.timeout(900)
def test_on_minilm_it_reserves_no_more_than_the_best_known(minilm, tmp_path):
    study = Sweep(
        resolve(str(minilm), {"threads": 1, "dims": {"batch_size": 2, "sequence_length": LENGTHS}})
    )
    study.run(lambda _: None)
    data, known = study.as_json(), 42_468_080 + 49_594_880
    assert data["results"][0]["peak_reserved_bytes"] <= known
    assert held_unobserved(data["results"][0], minilm, LENGTHS, tmp_path) <= known
    assert held_unobserved(exact_arena(data), minilm, LENGTHS, tmp_path) == known
    assert exact_arena(data)["peak_reserved_bytes"] == known


def test_an_interrupted_sweep_keeps_its_results_and_names_a_false_gain():
    study = Sweep(resolve("synthetic", {"runs": 2}))

    def progress(_):
        if len(study.results) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.run(progress)
    assert len(study.as_json()["results"]) == 2 and not study.is_complete
    given, other = study.results
    other.reserved, other.rss = [given.reserved[0] - (8 << 20)], given.rss
    assert study.remark(other) == "Reserved bytes fall by 8.00 MiB, but RSS does not follow."


def test_outputs_agree_within_rounding_only():
    def trial(*values):
        return Trial(None, 0, False, {"run 1": [[[3], list(values)]]})

    assert trial(2.0, 1.0, 1e-9).agrees_with(trial(2.0, 1.00001, -1e-9))
    assert not trial(2.0, 1.0, 0.5).agrees_with(trial(2.0, 1.0, 0.6))
