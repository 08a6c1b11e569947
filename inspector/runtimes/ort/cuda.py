"""A workload on the CUDA provider: what it needs, and its options."""

from typing import Any

import onnxruntime as ort

from inspector.engine.backends import cuda_device_count
from inspector.errors import InputError
from inspector.runtimes.job import Job
from inspector.runtimes.ort import tuning
from inspector.runtimes.ort.sessions import CUDA
from inspector.runtimes.ort.shrinkage import SHRINKAGE


def _check_settings(job: Job) -> None:
    unusable = {
        "--backend": job.backend not in ("", "arena"),
        "--pool": bool(job.pool),
        "arena=off": not job.settings["arena"],
        "initial_chunk": job.settings["initial_chunk"] != tuning.FIRST_REGION,
    }
    if given := [name for name, is_given in unusable.items() if is_given]:
        raise InputError(
            f"The CUDA provider always uses its own arena, so it does not take {given[0]}."
        )


def provider(job: Job) -> tuple[str, dict[str, Any]]:
    """The provider with its options. Raises InputError if it cannot run here."""
    _check_settings(job)
    if CUDA not in ort.get_available_providers():
        raise InputError(
            "This ONNX Runtime has no CUDA provider. Install the one that has: "
            "pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    count, device = cuda_device_count(), job.settings["device_id"]
    if count == 0:
        raise InputError("The CUDA provider needs an NVIDIA GPU, and no CUDA device was found.")
    if device >= count:
        raise InputError(f"There is no CUDA device {device}: the last is {count - 1}.")
    if hasattr(ort, "preload_dlls"):  # it finds the CUDA libraries that pip has installed
        ort.preload_dlls()
    return CUDA, tuning.cuda_options(job.settings)


def check_in_use(session: Any) -> None:
    """ONNX Runtime falls back to the CPU when a provider does not load."""
    if CUDA not in session.get_providers():
        raise InputError(
            "ONNX Runtime could not load its CUDA provider. If CUDA's libraries are missing: "
            "pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )


def shrinking(job: Job) -> Any:
    """The options of a run after which the GPU's arena shrinks."""
    options = ort.RunOptions()
    options.add_run_config_entry(SHRINKAGE, f"gpu:{job.settings['device_id']}")
    return options
