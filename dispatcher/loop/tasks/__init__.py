"""What there is to run, what waits, and what counts."""
