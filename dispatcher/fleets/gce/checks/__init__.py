"""What `dispatcher doctor` checks in a project."""
