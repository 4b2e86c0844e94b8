"""The worker process: its life, its intake of jobs, and its link to Redis."""
