"""The workload value."""

from pathlib import PurePath

import msgspec

from inspector.runtimes.protocol import InputShapes, Shape
from inspector.runtimes.settings import Value


class Workload(msgspec.Struct, frozen=True, omit_defaults=True):
    """One value, the same from the window, from flags and from a TOML file."""

    runtime: str
    model: str = ""  # an absolute path, or the name of one of the runtime's own
    runs: int = 3
    threads: int | None = None
    inputs: str = ""  # an .npz file
    dims: dict[str, tuple[int, ...]] = {}  # a list steps through the runs
    shapes: dict[str, tuple[Shape, ...]] = {}
    line: int | None = None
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
