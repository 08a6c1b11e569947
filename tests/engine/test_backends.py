import os
import subprocess
import sys
from pathlib import Path

import pytest

from inspector.engine.owner import allocate, create_owner
from inspector.engine.state import state_of
from inspector.errors import InputError
from support import cuda_double
from support.cli import allocscope
from support.conformance import Conformance

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def with_double(tmp_path_factory):
    return cuda_double.build(tmp_path_factory.mktemp("driver"))


class TestConformance(Conformance):
    @pytest.fixture(params=["host", "virtual"])
    def backend(self, request):
        return request.param


def test_cuda_and_cupy_pass_their_suite_on_a_double_of_the_driver(with_double):
    suite = Path(__file__).with_name("on_cuda_double.py")
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-p", "no:cacheprovider", str(suite)]
    env = os.environ | with_double | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr


def test_virtual_stands_in_for_a_card_of_any_size():
    owner = create_owner("card", "virtual", line=10)
    for _ in range(100):
        allocate(owner, 80 << 30)
    assert (state_of(owner).space, state_of(owner).reserved_bytes) == ("device:0", 8000 << 30)
    owner.dispose()


def test_virtual_reuses_addresses_once_its_range_is_spent():
    owner = create_owner("card", "virtual", line=10)
    kept = allocate(owner, 1000)
    for _ in range(200):
        address = allocate(owner, 1 << 56)
        assert address >= kept + 1000
        owner.free(address)
    owner.dispose()


@pytest.mark.parametrize(
    ("backend", "pool", "message"),
    [
        ("tape", "", "host, virtual, cuda"),
        ("cuda:x", "", "number from 0"),
        ("cupy:-1", "", "number from 0"),
        ("host", "worst-fit", "best-fit"),
    ],
)
def test_a_bad_name_is_explained(backend, pool, message):
    with pytest.raises(InputError, match=message):
        create_owner("bad", backend, pool=pool)


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_a_device_backend_without_a_gpu_is_an_error_and_no_fallback(backend, tmp_path):
    arguments = ["record", "synthetic", "--backend", backend, "-o", tmp_path / "a.allocs"]
    assert "NVIDIA driver" in allocscope(*arguments, status=2, env=NO_GPU).stderr


@pytest.mark.parametrize(("result", "message"), [(100, "no CUDA device"), (999, "does not start")])
def test_a_driver_that_does_not_start_is_explained(with_double, result, message):
    code = "from inspector.engine import backends, owner as o\n"
    code += "print(backends.cuda_device_count()); o.create_owner('a', 'cuda')"
    env = os.environ | with_double | {"DOUBLE_INIT_RESULT": str(result)}
    ran = subprocess.run([sys.executable, "-Pc", code], env=env, capture_output=True, text=True)
    assert ran.stdout == "0\n" and message in ran.stderr
