"""Makes a backend from its name."""

from inspector.engine.backends import Backend, cuda_device_count
from inspector.engine.library import blocking
from inspector.errors import InputError, first_line


@blocking("backend_create")
def _create(name: str) -> Backend: ...


@blocking("backend_with_pool")
def _with_pool(backend: Backend, pool: str, budget: int) -> Backend: ...


def _create_cupy(name: str) -> Backend:
    digits = name.partition(":")[2] if ":" in name else "0"
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 3):
        raise RuntimeError("a device is a number from 0 to 999, as in cupy:1")
    if cuda_device_count() == 0:
        raise RuntimeError(
            "there is no NVIDIA driver or no CUDA device; host and virtual need no GPU"
        )
    try:
        from inspector.engine.cupy_backend import PrivatePool
    except ImportError as error:
        raise RuntimeError(
            f"CuPy does not import ({first_line(error)}); use the backend cuda, or "
            "pip install 'cupy-cuda13x[ctk]' (cupy-cuda12x for CUDA 12)"
        ) from None
    return PrivatePool(int(digits)).backend


def create_backend(name: str, pool: str = "", budget: int = 0) -> Backend:
    """The backend of that name, under the named pool if there is one."""
    try:
        backend = _create_cupy(name) if name.partition(":")[0] == "cupy" else _create(name)
        return _with_pool(backend, pool, budget)
    except RuntimeError as error:
        raise InputError(f"Cannot use the backend {name!r}: {error}.") from None
