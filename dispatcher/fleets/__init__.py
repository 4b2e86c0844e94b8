"""Where workers run. Each kind of fleet is a folder with a `Backend`, which `choose` picks."""
