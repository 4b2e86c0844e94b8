"""The inputs and builds on a worker's disk, which look untouched to every attempt."""
