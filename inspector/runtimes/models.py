"""The built-in ONNX models. They have seeded random weights and are made on first use."""

import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.errors import InputError
from inspector.runtimes.protocol import missing_extra
from inspector.system.cache import cache_folder
from inspector.system.files import atomic_write
from inspector.system.processes import describe_exit

_REVISION = 1  # raise it when a model changes, so that cached files are made again


class _Graph:
    def __init__(self) -> None:
        import onnx

        self._onnx = onnx
        self._nodes: list[Any] = []
        self._weights: list[Any] = []
        self._random = np.random.default_rng(0)

    def constant(self, name: str, value: NDArray[Any]) -> str:
        self._weights.append(self._onnx.numpy_helper.from_array(value, name))
        return name

    def weight(self, name: str, shape: tuple[int, ...], fan_in: int) -> str:
        values = self._random.standard_normal(shape, np.float32) / np.float32(np.sqrt(fan_in))
        return self.constant(name, values)

    def op(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(self._onnx.helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def dense(self, name: str, x: str, width_in: int, width_out: int) -> str:
        weight = self.weight(f"{name}.weight", (width_in, width_out), width_in)
        bias = self.weight(f"{name}.bias", (width_out,), width_in)
        return self.op("Add", f"{name}/Add", self.op("MatMul", f"{name}/MatMul", x, weight), bias)

    def finish(self, *ends: tuple[str, str, list[int | str]]) -> bytes:
        """`ends` are the input and the output, as (name, type, shape)."""
        onnx = self._onnx
        first, last = (
            onnx.helper.make_tensor_value_info(name, getattr(onnx.TensorProto, kind), shape)
            for name, kind, shape in ends
        )
        graph = onnx.helper.make_graph(self._nodes, "allocscope", [first], [last], self._weights)
        opsets = [onnx.helper.make_opsetid("", 17)]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return bytes(model.SerializeToString())


def _transformer(layers: int = 4, width: int = 256, heads: int = 4) -> bytes:
    g = _Graph()
    split = g.constant("split", np.array([0, 0, heads, width // heads]))
    merge = g.constant("merge", np.array([0, 0, width]))
    scale = g.constant("scale", np.array((width // heads) ** -0.5, np.float32))
    one = g.constant("one", np.ones(width, np.float32))
    zero = g.constant("zero", np.zeros(width, np.float32))

    def head(name: str, x: str, order: list[int]) -> str:
        shaped = g.op("Reshape", f"{name}/Reshape", g.dense(name, x, width, width), split)
        return g.op("Transpose", f"{name}/Transpose", shaped, perm=order)

    def add_and_norm(name: str, x: str, update: str) -> str:
        total = g.op("Add", f"{name}/Residual", x, update)
        return g.op("LayerNormalization", f"{name}/Norm", total, one, zero, axis=-1)

    x = g.op("Gather", "embedding/Gather", g.weight("embedding", (2048, width), 1), "tokens")
    for layer in range(layers):
        at = f"layer{layer}/attention"
        query = head(f"{at}/query", x, [0, 2, 1, 3])
        key = head(f"{at}/key", x, [0, 2, 3, 1])
        value = head(f"{at}/value", x, [0, 2, 1, 3])
        scores = g.op("Mul", f"{at}/Scale", g.op("MatMul", f"{at}/Scores", query, key), scale)
        mixed = g.op(
            "MatMul", f"{at}/Mix", g.op("Softmax", f"{at}/Softmax", scores, axis=-1), value
        )
        mixed = g.op("Transpose", f"{at}/Transpose", mixed, perm=[0, 2, 1, 3])
        mixed = g.op("Reshape", f"{at}/Reshape", mixed, merge)
        x = add_and_norm(at, x, g.dense(f"{at}/output", mixed, width, width))
        at = f"layer{layer}/feed_forward"
        hidden = g.op("Relu", f"{at}/Relu", g.dense(f"{at}/up", x, width, 4 * width))
        x = add_and_norm(at, x, g.dense(f"{at}/down", hidden, 4 * width, width))
    g.op("Tanh", "states", x)
    free: list[int | str] = ["batch", "sequence"]
    return g.finish(("tokens", "INT64", free), ("states", "FLOAT", [*free, width]))


def _convnet() -> bytes:
    g = _Graph()
    x, before = "image", 3
    for layer, (channels, stride) in enumerate(
        ((32, 2), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1))
    ):
        weight = g.weight(f"block{layer}.weight", (channels, before, 3, 3), before * 9 // 2)
        x = g.op("Conv", f"block{layer}/Conv", x, weight, pads=[1] * 4, strides=[stride] * 2)
        x, before = g.op("Relu", f"block{layer}/Relu", x), channels
    g.op("Conv", "features", x, g.weight("head.weight", (256, before, 1, 1), before))
    return g.finish(
        ("image", "FLOAT", ["batch", 3, "height", "width"]),
        ("features", "FLOAT", ["batch", 256, "rows", "columns"]),
    )


_MAKERS: dict[str, Callable[[], bytes]] = {"transformer": _transformer, "convnet": _convnet}


def model_file(model: str) -> Path:
    """The file of a workload's model."""
    if model not in _MAKERS:
        return Path(model)
    path = cache_folder("models") / f"{model}-{_REVISION}.onnx"
    if not path.exists():
        if find_spec("onnx") is None:
            raise missing_extra("The onnx package, which built-in models need,", "onnx")
        # In this process, onnx would add 13 MiB to the RSS of a first run and to no later one.
        command = sys.executable, "-P", "-m", __name__, model, path
        made = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if made.returncode:
            cause = made.stderr.strip().rpartition("\n")[2]
            ending = describe_exit(made.returncode)
            raise InputError(f"The process that makes the model {model} {ending}. {cause}".strip())
    return path


if __name__ == "__main__":
    with atomic_write(Path(sys.argv[2])) as _file:
        _file.write(_MAKERS[sys.argv[1]]())
