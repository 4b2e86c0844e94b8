"""Runs on Compute Engine: the fleet, the dispatcher's VM, and their removal."""
