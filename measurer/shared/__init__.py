"""What the dispatcher and its workers both use. Nothing here imports the rest of `measurer`."""
