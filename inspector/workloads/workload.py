"""A workload says what to execute: a runtime, a model, its inputs, settings and a policy."""

from pathlib import PurePath

import msgspec

from inspector.runtimes.protocol import InputShapes, Shape
from inspector.runtimes.settings import Value


class Workload(msgspec.Struct, frozen=True, omit_defaults=True):
    """The window, the command line's flags and a TOML file all produce this same value."""

    runtime: str
    model: str = ""  # an absolute path, or the name of one of the runtime's built-in models
    runs: int = 3
    threads: int | None = None
    inputs: str = ""  # an .npz file
    dims: dict[str, tuple[int, ...]] = {}  # each run takes the next size in the list
    shapes: dict[str, tuple[Shape, ...]] = {}
    line: int | None = None  # TensorRT's API line
    modes: tuple[str, ...] = ()
    settings: dict[str, Value] = {}
    backend: str = ""
    pool: str = ""
    budget: int | None = None
    largest_request: int | None = None
    fail_at: int | None = None

    @property
    def title(self) -> str:
        if PurePath(self.model).is_absolute() or self.runtime == "onnxruntime":
            return PurePath(self.model).name
        return "-".join(filter(None, (self.runtime, self.model)))

    @property
    def input_shapes(self) -> InputShapes:
        return InputShapes(self.runs, self.inputs, self.dims, self.shapes)
