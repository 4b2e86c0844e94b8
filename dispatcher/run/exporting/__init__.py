"""`dispatcher export`: a folder that repeats a study, and does not name its author."""
