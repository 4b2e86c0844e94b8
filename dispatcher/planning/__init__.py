"""Decisions: what runs next, and on how many VMs. Nothing here does I/O or reads a clock."""
