"""The record of a run, and the only truth about it. docs/architecture.md gives its format."""
