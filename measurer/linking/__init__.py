"""Records the links of a build, and repeats them with the code in other places."""
