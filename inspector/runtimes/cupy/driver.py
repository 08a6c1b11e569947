"""Runs array, matmul and FFT workloads on a real device."""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import cupy

from inspector.engine.backends import cuda_device_count
from inspector.engine.owner import Owner
from inspector.errors import InputError, first_line
from inspector.runtimes.cupy import hooks
from inspector.runtimes.cupy.allocator import allocator_on
from inspector.runtimes.job import Job
from inspector.trace.vocabulary import Evidence

# The side of each run's input, in quarters of the largest. Changing sizes is what grows a pool.
_QUARTERS = (1, 2, 4, 3)
# Each makes its temporaries from a square input.
_MODELS: dict[str, Callable[[Any], Any]] = {
    "array": lambda x: cupy.sqrt(cupy.concatenate([x * x + 1, cupy.exp(-x)])).sum(axis=0),
    "matmul": lambda x: cupy.tanh(x @ x.T / len(x)) @ x,
    "fft": lambda x: cupy.fft.ifft2(cupy.fft.fft2(x) * 0.5).real,
}


def _input(side: int, seed: int) -> Any:
    """Made with plain kernels, so that no workload needs cuRAND."""
    return cupy.sin(cupy.arange(side * side, dtype="float32") + seed).reshape(side, side)


def _select_device(backend: str) -> None:
    count = cuda_device_count()
    if count == 0:
        raise InputError(
            "CuPy needs an NVIDIA GPU, and no CUDA device was found. "
            "Without one, try: allocscope record synthetic --backend virtual --pool best-fit"
        )
    device = int(backend.partition(":")[2] or 0)
    if device >= count:
        raise InputError(f"There is no CUDA device {device}: the last is {count - 1}.")
    try:
        cupy.cuda.Device(device).use()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(
            f"CuPy cannot use the GPU: {first_line(error)}. "
            "With a CUDA 12 driver, install cupy-cuda12x in place of cupy-cuda13x."
        ) from None


@contextlib.contextmanager
def _on_cupy_pool(job: Job) -> Iterator[Owner]:
    with hooks.watching(job.create_owner):
        pool = cupy.get_default_memory_pool()
        if job.settings["pool_limit"]:
            pool.set_limit(job.settings["pool_limit"])
        try:
            yield hooks.owner_of(pool)
        finally:
            pool.free_all_blocks()


@contextlib.contextmanager
def _on_engine(job: Job) -> Iterator[Owner]:
    """With no pool: each array is one request to the driver."""
    owner = job.create_owner("CuPy", job.backend)
    try:
        with cupy.cuda.using_allocator(allocator_on(owner).malloc):
            yield owner
    finally:
        owner.dispose()


def _serve(job: Job, owner: Owner) -> None:
    for index in range(job.runs):
        side = job.settings["side"] * _QUARTERS[index % len(_QUARTERS)] // 4
        with job.run(index, owner, {"x": (side, side)}):
            _MODELS[job.model](_input(side, job.settings["seed"] + index))
            cupy.cuda.get_current_stream().synchronize()
            if job.settings["shrinkage"]:
                cupy.get_default_memory_pool().free_all_blocks()


def run(job: Job) -> None:
    has_pool = not job.backend.startswith("cuda")
    if not has_pool and (job.settings["pool_limit"] or job.settings["shrinkage"]):
        raise InputError("`pool_limit` and `shrinkage` need CuPy's pool: use the backend cupy.")
    _select_device(job.backend)
    job.begin(Evidence.REAL_RUNTIME, {"CuPy": cupy.__version__})
    with contextlib.ExitStack() as stack:
        with job.phase("create"):
            owner = stack.enter_context((_on_cupy_pool if has_pool else _on_engine)(job))
        try:
            _serve(job, owner)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold arrays
            raise
        finally:
            with job.phase("release"):
                if job.model == "fft":  # cached plans hold their work areas
                    cupy.fft.config.get_plan_cache().clear()
                stack.close()
