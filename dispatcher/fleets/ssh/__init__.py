"""Runs on the hosts that `hosts` names, over SSH."""
