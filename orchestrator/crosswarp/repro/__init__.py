"""Runs that repeat a failure: `repro`, `rerun` and `bisect`."""
