"""Speed and cost, measured beside peers. See docs/benchmarks.md."""
