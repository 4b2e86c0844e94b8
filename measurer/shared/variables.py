"""Where a trial finds its worker, and how it says which attempt it is."""

SOCKET_VARIABLE = "MEASURE_WORKER_SOCKET"
ATTEMPT_VARIABLE = "MEASURE_WORKER_ATTEMPT"
