"""Pure: turns what a benchmark harness prints into metrics named `BENCHMARK UNIT`."""
