"""Finds what a run has in a project, and removes it."""
