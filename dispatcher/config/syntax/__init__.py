"""Turns a file, a dict or `--set` into a tree of text that knows its line numbers."""
