"""Workloads: reading and writing them, and executing them in a worker process."""
