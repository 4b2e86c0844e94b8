"""The VMs of a run: which exist, which to add or replace, and what they cost."""
