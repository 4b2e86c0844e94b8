"""Bounds on an experiment file: far above real use, and low enough to be refused in seconds."""

FILE_BYTES = 8 * 2**20
NESTING = 32
# These two count an alias as all that it stands for.
VALUES = 500_000
CHARACTERS = 16 * 2**20
AXES = 100
BUILD_STEPS = 100
REVISIONS = 1_000
GLOB_MATCHES = 250_000  # of all globs together
# Entries of `include` or `exclude`, once their lists and open axes are spelt out.
ENTRIES = 20_000
# The cells that `exclude` matches, counted once for each entry that matches them.
EXCLUSIONS = 50_000_000
PATHS = 100_000  # in one list
WORDS = 5_000  # in one list of zones, packages or axes
TRIALS = 5_000_000
MAX_TRIALS = 10_000
NAME_CHARACTERS = 100
NAME_BYTES = 200
# Linux takes 128 KiB in one argument.
COMMAND_BYTES = 120_000
DURATION_S = 3650 * 86_400
PROBLEMS = 100
