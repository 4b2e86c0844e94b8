"""Tests and intervals, for the loop and for reports. Nothing here does I/O."""
