"""Planted: an owner is disposed while an engine still uses it."""

import inspector

owner = inspector.GpuAllocatorOwner(10, backend="host")
with owner.attach(inspector.ScriptedRuntime(10)) as runtime:
    engine = runtime.deserialize_cuda_engine(1 << 20)
owner.dispose()
print(owner.get_runtime_snapshot().is_released)
engine.dispose()
print(owner.get_runtime_snapshot().is_released)
