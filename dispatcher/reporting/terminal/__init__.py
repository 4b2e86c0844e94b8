"""Tables as plain text, for a terminal or a log."""
