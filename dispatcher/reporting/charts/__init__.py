"""The charts that matplotlib draws, for the page and as files."""
