"""The production loop, planner and ledger on a virtual clock. See docs/simulation.md."""
