"""Verdicts and cautions as sentences."""
