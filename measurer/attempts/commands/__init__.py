"""What a trial's command is turned into, and the tools that it may run under."""
