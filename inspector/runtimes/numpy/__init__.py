"""NumPy's arrays, which are recorded on request. It runs no workloads."""
