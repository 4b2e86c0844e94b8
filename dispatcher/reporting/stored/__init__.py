"""Reads the rows, builds, logs and outputs that a run has stored."""
