"""Carries out one attempt of a task: its folder, commands, captures and outcome."""
