"""Workloads: reading them, and running them in a worker process."""
