"""The imports after which the probe puts in the hooks of TensorRT."""

MODULES = tuple(
    f"tensorrt{kind}{part}"
    for kind in ("", "_rtx", "_lean", "_dispatch")
    for part in ("", "_bindings")
)
