"""A worker on an SSH host, which reaches Redis and the filestore through its dispatcher."""
