"""The ways to write a value: how each is read, and how it is described to editors."""
