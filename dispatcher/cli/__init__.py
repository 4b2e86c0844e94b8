"""The command line. What loads matplotlib or serves only the cloud is imported when used."""
