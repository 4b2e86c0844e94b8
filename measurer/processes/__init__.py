"""Starts, times, freezes, pins and ends process trees, and lends them cores.

Each slot has a keeper: a small process that adopts everything its command forks. All that a keeper
imports needs only the standard library, so it starts in milliseconds. Nor does it import `typing`,
which would take a third of that time.
"""
