"""Plans of operator tests, their references, and their stand-alone scripts."""
