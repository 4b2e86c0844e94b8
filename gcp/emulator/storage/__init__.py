"""Cloud Storage, kept in plain files."""
