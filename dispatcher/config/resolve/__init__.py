"""Checks the keys against each other, and fills in the defaults that depend on other keys."""
