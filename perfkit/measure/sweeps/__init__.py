"""Many cases: axes, TOML plans, and resuming."""
