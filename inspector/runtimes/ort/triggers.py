"""The imports after which the probe puts in the hooks of ONNX Runtime."""

MODULES = ("onnxruntime",)
