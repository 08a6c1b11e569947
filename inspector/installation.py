"""What is installed, and where."""

from importlib import metadata
from pathlib import Path

from inspector import _native

NATIVE = Path(_native.__file__).parent
LIBRARY = NATIVE / "liballocscope.so"
HEADER = NATIVE / "include" / "allocscope.h"

# In a checkout the resources lie beside the package, and in a wheel inside it.
_PACKAGE = Path(__file__).parent
RESOURCES = (_PACKAGE if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent) / "resources"


def product_version() -> str:
    return metadata.version("allocscope")


def version_of(*distributions: str) -> str | None:
    """The version of the first of these that is installed, without importing it."""
    for name in distributions:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return None
