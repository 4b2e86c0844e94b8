"""Executes: the measure-worker, which runs trials as process trees on whole cores."""
