"""The search for the first bad value of an ordered setting."""
