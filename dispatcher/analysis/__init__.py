"""Turns rows into one typed result. Verdicts are reached here, and have no wording yet."""
