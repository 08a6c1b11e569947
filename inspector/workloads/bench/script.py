"""The bench does things by running lines of Python, so the script it saves is what it did."""

import textwrap
from typing import Any

_REFUSALS = (
    "(inspector.AllocationError, inspector.AttachmentError, inspector.DisposedError, ValueError)"
)
_OPENING = f'''"""What was done on Allocscope's lifecycle bench."""

import inspector

REFUSALS = {_REFUSALS}
'''


class RuleError(Exception):
    """An action is refused. The message is the rule."""


class Script:
    def __init__(self) -> None:
        self.names: dict[str, Any] = {"print": lambda *_: None}
        self._lines: list[str] = []
        self.run(_OPENING)

    def run(self, code: str) -> None:
        """Only the bench's own templates come here, with users' values as literals."""
        try:
            exec(code, self.names)
        except self.names["REFUSALS"] as error:
            # A refused call counts in the owner's state, so the script makes it too.
            indented = textwrap.indent(code, "    ")
            self._lines.append(f"try:\n{indented}\nexcept REFUSALS as error:\n    print(error)")
            raise RuleError(str(error)) from None
        self._lines.append(code)

    @property
    def text(self) -> str:
        owners = [name for name in ("owner", "allocator") if name in self.names]
        ending = [f"print({name}.get_runtime_snapshot())" for name in owners]
        return "\n".join([*self._lines, "", *ending, ""])
