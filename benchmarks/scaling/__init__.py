"""The autoscaler beside models of the known ones: `python -m benchmarks.scaling`."""
