"""TensorRT's allocator owners. Nothing here imports TensorRT: its module is handed in."""
