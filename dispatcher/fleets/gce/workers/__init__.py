"""The fleet of workers, in managed instance groups."""
