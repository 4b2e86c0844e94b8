"""The conversation with workers: heartbeats in, jobs and orders out."""
