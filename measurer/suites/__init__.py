"""The kinds of `suite`: how each lists the benchmarks of a build, and runs some of them."""
