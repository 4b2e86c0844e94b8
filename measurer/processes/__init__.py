"""Starts, times, freezes, pins and ends process trees, and lends them cores.

Each slot has a keeper: a small process that adopts everything its command forks.
"""
