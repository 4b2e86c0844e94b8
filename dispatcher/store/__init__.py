"""What a run keeps. docs/architecture.md lists the formats."""
