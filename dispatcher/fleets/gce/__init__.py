"""Runs on Compute Engine: the fleet, the dispatcher's VM, schedules, and their removal."""
