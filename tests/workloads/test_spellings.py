"""A workload file as people type it gives the clean file's workload."""

import msgspec
import pytest

from inspector import InputError
from inspector.runtimes.feeds import check_shapes
from inspector.runtimes.protocol import ModelInput
from inspector.workloads.sources import resolve
from inspector.workloads.workload import Workload

CLEAN = """runtime = "onnxruntime"
model = "mes modèles/a b.onnx"
budget = 268435456
largest_request = 256000000
modes = ["Session_Release"]

[dims]
batch = [1, 2]

[shapes]
"input.1" = "1x3x224x224"

[settings]
arena_extend_strategy = "same_as_requested"
shrinkage = true
"""
INPUTS = [
    ModelInput(name="input.1", dtype="float32", shape=("batch", 3, 224, 224)),
    ModelInput(name="Mask", dtype="int64", shape=("NN", "Nn")),
]


@pytest.fixture
def read(tmp_path, monkeypatch):
    (tmp_path / "mes modèles").mkdir()
    (tmp_path / "mes modèles" / "a b.onnx").write_bytes(b"\x08\x08\x12")
    monkeypatch.setenv("HOME", str(tmp_path))

    def read(text, encoding="utf-8", name="w.toml", **flags):
        (tmp_path / name).write_bytes(text.encode(encoding))
        workload = resolve(str(tmp_path / name), flags)
        checked = check_shapes(workload.input_shapes, INPUTS)
        return msgspec.structs.replace(workload, dims=checked.dims, shapes=checked.shapes)

    return read


def test_the_clean_file(read, tmp_path):
    assert read(CLEAN) == Workload(
        "onnxruntime",
        str(tmp_path / "mes modèles" / "a b.onnx"),
        dims={"batch": (1, 2)},
        shapes={"input.1": ((1, 3, 224, 224),)},
        modes=("Session_Release",),
        settings={"arena_extend_strategy": "same_as_requested", "shrinkage": True},
        budget=256 << 20,
        largest_request=256_000_000,
    )


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ('runtime = "onnxruntime"', 'Runtime = "ONNXRuntime"'),
        ("largest_request", "LARGEST-REQUEST"),
        ("Session_Release", "session_release"),
        ("[dims]\nbatch", "[Dims]\nBATCH"),
        ("[1, 2]", '"1, 2"'),
        ('"input.1"', "Input.1"),
        (
            'arena_extend_strategy = "same_as_requested"',
            'Arena_Extend_Strategy = "SAME_AS_REQUESTED"',
        ),
        ("true", '"On"'),
        *(("268435456", f'"{size}"') for size in ("256MiB", "256 MiB", "0.25GiB", "256\u00a0mib")),
        *(("256000000", size) for size in ('"256MB"', '"0.256 gb"', "256_000_000", "256e6")),
        *(
            ('"1x3x224x224"', shape)
            for shape in (
                "[1, 3, 224, 224]",
                "[[1, 3, 224, 224]]",
                '["1x3x224x224"]',
                '"1 X 3 × 224 x 224"',
                '"(1, 3, 224, 224)"',
            )
        ),
        ('"mes', '"~/mes'),
        ('"mes', '"./mes'),
    ],
)
def test_another_spelling_gives_the_same(read, clean, typed):
    assert clean in CLEAN
    assert read(CLEAN.replace(clean, typed)) == read(CLEAN)


@pytest.mark.parametrize(
    ("encoding", "name"), [("utf-8-sig", "W.TOML"), ("utf-16", "w.toml.txt"), ("utf-8", "w")]
)
def test_another_encoding_or_extension_gives_the_same(read, encoding, name):
    assert read(CLEAN, encoding, name) == read(CLEAN)


def test_a_model_is_known_by_its_content(tmp_path):
    (tmp_path / "model.toml").write_bytes(b"\x08\x08\x12")
    assert resolve(str(tmp_path / "model.toml")).runtime == "onnxruntime"


def test_a_flag_in_another_case_replaces_the_files_value(read):
    assert read(CLEAN, dims={"Batch": "9"}).dims == {"batch": (9,)}


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("budget", "budgte", r"w\.toml.*'budgte'. Did you mean 'budget'"),
        ("268435456", '"256M"', "budget.*ambiguous.*MiB.*MB"),
        ("268435456", '"256 MiBs"', "budget.*Did you mean 'MiB'"),
        ("268435456", "256MiB", "line 3.*'budget = 256MiB'.*in quotes"),
        ("same_as_requested", "same_as_request", "arena_extend_strategy.*mean 'same_as_requested'"),
        ("1x3x224x224", "1,3,224,224", r"input\.1.*ambiguous.*1x3x224x224"),
        ("shrinkage = true", "runs = 3", "runs.*above the first"),
        ("batch = ", "bacth = ", "'bacth'. Did you mean 'batch'"),
        ("batch = ", "nn = ", "'nn' is ambiguous: write NN or Nn"),
        ("batch = ", "Batch = 1\nbatch = ", "'batch' is given twice"),
    ],
)
def test_what_is_ambiguous_or_misspelt_is_named(read, clean, typed, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(clean, typed))
