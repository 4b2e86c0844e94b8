"""For each profiler: how to run a command under it, and how to read what it wrote."""
