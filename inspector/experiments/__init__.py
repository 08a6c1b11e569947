"""Experiments execute one workload many times, with a change each time: sweep and faults."""
