"""The filestore, and the formats of what a trial stores in it."""
