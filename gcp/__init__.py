"""Talks to Google, or to the emulator that stands in for it."""
