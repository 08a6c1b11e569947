"""The imports after which the probe puts in the hooks of NumPy, if they were asked for."""

MODULES = ("numpy",)
