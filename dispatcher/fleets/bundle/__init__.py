"""Brings the worker to a host that has only Python."""
