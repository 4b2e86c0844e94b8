# Measure Python code with a class instead of a command: json against pickle and marshal.
experiment: python-worker
description: Three serialisers of the standard library, on the same records.

matrix:
  serialiser: [json, pickle, marshal]
  records: [1000, 20000]
trials: 10

# Any class with run(params) -> dict, found among the inputs or the installed packages.
inputs: [round_trip.py]
worker: round_trip:RoundTrip
timeout: 1m

# The numbers that run() returns. wall_s covers all of the trial, its preparation included.
metrics:
  round_trip_s: lower
  bytes: lower
