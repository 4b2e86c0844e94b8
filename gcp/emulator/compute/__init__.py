"""Compute Engine: its resources, their rules, and how they change over time."""
