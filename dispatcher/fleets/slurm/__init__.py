"""Runs on a Slurm cluster: each "VM" is a batch job that runs one worker."""
