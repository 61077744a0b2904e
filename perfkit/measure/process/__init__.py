"""One measured process: starting it, talking to it, watching it, and ending it."""
