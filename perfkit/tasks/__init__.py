"""One function for each command, called by the command line and the Python API alike.

A task prints nothing and never exits. It tells an `Observer` of its progress, and returns a `Result`.
"""
