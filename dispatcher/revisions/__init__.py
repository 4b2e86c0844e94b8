"""A `repository`: its revisions become commits, and their files travel to the workers."""
