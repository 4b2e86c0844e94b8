"""Decides: experiment files, the ledger, planning, fleets, reports and the command line."""
