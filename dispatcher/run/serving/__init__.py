"""The process that serves a run's loop, here or on a VM, and its private Redis."""
