from pathlib import PurePath

import pytest

from inspector.workloads.naming import distinct_names, traits
from inspector.workloads.parsing import parse


def names(*changes, runtime="tensorrt"):
    workloads = [parse({"runtime": runtime} | change) for change in changes]
    return distinct_names("a", [traits(workload) for workload in workloads])


@pytest.mark.parametrize(
    ("change", "first", "second"),
    [
        ({"line": 11}, "line 10", "line 11"),
        ({"modes": ["Resize_Defer"]}, "Resize Direct", "Resize Defer"),
        ({"budget": "24MiB"}, "no budget", "budget 24MiB"),
        ({"settings": {"keep_going": True}}, "keep going off", "keep going on"),
        ({"runs": 1, "pool": "best-fit"}, "3 runs, no pool", "1 run, pool best-fit"),
    ],
)
def test_two_workloads_are_named_by_their_difference(change, first, second):
    assert names({}, change) == [f"a · {first}", f"a · {second}"]


def test_a_default_that_is_spelled_out_is_no_difference():
    spelled = {"line": 10, "modes": ["Resize_Direct"], "settings": {"engines": 2}}
    assert names({}, spelled, {}) == ["a", "a · 2nd time", "a · 3rd time"]


def test_the_first_goes_by_its_stem_once_many_things_differ():
    found = names({}, {"line": 8}, {"threads": 2}, {"fail_at": 3}, {"line": 8})
    assert found == [
        "a",
        "a · line 8",
        "a · 2 threads",
        "a · request 3 fails",
        "a · line 8, 2nd time",
    ]


def test_a_dimension_that_only_one_sets_is_named_on_both():
    found = names({}, {"dims": {"batch": 2}}, runtime="onnxruntime")
    assert found == ["a · default batch", "a · batch 2"]


def test_files_of_one_name_are_told_apart_by_their_folders():
    members = [traits(PurePath(folder, "x.allocs")) for folder in ("/old", "/new")]
    assert distinct_names("x.allocs", members) == ["x.allocs · in /old", "x.allocs · in /new"]
