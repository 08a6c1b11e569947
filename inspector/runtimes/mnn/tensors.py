"""Between NumPy's arrays and MNN's tensors."""

from typing import Any

import MNN
import numpy as np
from numpy.typing import NDArray

from inspector.errors import InputError

# MNN computes wider and narrower types as these.
_TYPES = {
    "float32": MNN.Halide_Type_Float,
    "int32": MNN.Halide_Type_Int,
    "uint8": MNN.Halide_Type_Uint8,
}


def dtype_of(name: str, tensor: Any) -> str:
    for dtype, theirs in _TYPES.items():
        if tensor.getDataType() is theirs:
            return dtype
    raise InputError(f"The tensor {name!r} has a type that MNN's Python interface cannot pass.")


def _unpacked_like(tensor: Any) -> Any:
    """A tensor of the same shape, not packed by channel. Its memory is not from the owner."""
    return MNN.Tensor(tensor.getShape(), tensor.getDataType(), tensor.getDimensionType())


def write(tensor: Any, array: NDArray[Any]) -> None:
    twin = _unpacked_like(tensor)
    twin.getNumpyData()[...] = array
    tensor.copyFrom(twin)


def read(name: str, tensor: Any) -> NDArray[Any]:
    dtype, twin = dtype_of(name, tensor), _unpacked_like(tensor)
    tensor.copyToHostTensor(twin)
    return np.array(twin.getNumpyData(), dtype)


def user_buffer(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Memory for an input, with room for MNN to pack its channels in groups of up to 16."""
    packed = [-(-size // 16) * 16 if axis == 1 else size for axis, size in enumerate(array.shape)]
    buffer = np.zeros(int(np.prod(packed)) + 16, dtype)
    buffer[: array.size] = array.ravel()  # a resize may read it, where shapes depend on values
    return buffer
