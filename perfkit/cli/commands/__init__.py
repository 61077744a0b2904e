"""One thin module for each command, with a function called `command`."""
