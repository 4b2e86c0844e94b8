"""Runs that start by themselves, at the times of a cron line."""
