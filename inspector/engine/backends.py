"""Backends, which are where an owner's bytes come from."""

from inspector.engine.library import Handle, blocking


class Backend(Handle):
    """A native backend. The one pool or owner that it is given to takes it over."""


@blocking("cuda_device_count")
def cuda_device_count() -> int:
    """It is 0 where there is no driver, or the driver does not start."""
