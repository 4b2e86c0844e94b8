"""A stand-in for Google Cloud on loopback, which the real client libraries talk to."""
