"""The dispatcher at its largest sizes."""
