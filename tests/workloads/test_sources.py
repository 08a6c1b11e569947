import pytest

from inspector import InputError
from inspector.workloads.sources import resolve
from inspector.workloads.workload import Workload


def test_a_toml_file_and_flags_give_the_same_workload(tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(b"\x08\x08\x12")
    (tmp_path / "w.toml").write_text(
        'model = "model.onnx"\nbudget = "256MiB"\n'
        "[dims]\nlength = [8, 16, 32, 64]\n[settings]\narena = false\n"
    )
    flags = {"budget": "268435456", "dims": {"length": "8,16,32,64"}, "settings": {"arena": "off"}}
    expected = Workload(
        "onnxruntime",
        str(model),
        runs=4,
        dims={"length": (8, 16, 32, 64)},
        settings={"arena": False},
        budget=256 << 20,
    )
    assert resolve(str(tmp_path / "w.toml")) == resolve(str(model), flags) == expected


def test_flags_replace_only_what_they_name():
    workload = resolve("transformer", {"dims": {"sequence": "9"}})
    assert workload.dims == {"batch": (2,), "sequence": (9,)}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"settings": {"arenna": "1"}}, "'arenna'. Did you mean 'arena'.*shrinkage"),
        ({"settings": {"optimization": "most"}}, "'most'.*disable, basic, extended, all"),
        ({"runtime": "abacus"}, "'abacus'.*onnxruntime"),
        ({"backend": "tape"}, "'tape'.*arena, host"),
        ({"budget": "256M"}, "MiB.*MB"),
        ({"budget": "0"}, "budget: 0"),
        ({"threads": "0"}, "threads.*from 1"),
        ({"runs": "-1"}, "runs: '-1'"),
        ({"shapes": {"tokens": "1,128"}}, "1x128"),
        ({"inputs": "absent.npz"}, "absent.npz"),
        ({"rnus": 1}, "'rnus'.*'runs'"),
    ],
)
def test_a_bad_value_is_named_with_the_valid_ones(flags, message):
    with pytest.raises(InputError, match=message):
        resolve("transformer", flags)


@pytest.mark.parametrize("text", [b"", b"runs = ", b"\x89PNG\xff", b"dims = 3", b"model = 3"])
def test_a_bad_workload_file_is_named(tmp_path, text):
    (tmp_path / "w.toml").write_bytes(text)
    with pytest.raises(InputError, match=r"w\.toml"):
        resolve(str(tmp_path / "w.toml"))
