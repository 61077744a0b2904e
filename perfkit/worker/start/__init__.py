"""Watching a profile's start: where the time to first batch goes, and what is resident after each phase.

These modules load between two phases, and import only what the worker has already. Anything more would
be missing from the workload's own imports.
"""
