"""Many runs of one workload, each in a worker of its own."""
