"""Inputs and builds, which look untouched to every attempt, and the files that attempts store."""
