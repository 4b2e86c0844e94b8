"""The paired sequential test, which decides `trials: auto` and the steps of a bisection."""
