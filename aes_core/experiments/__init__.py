"""Runs and sweeps, their directories, and all use of Ray."""
