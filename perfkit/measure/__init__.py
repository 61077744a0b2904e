"""The supervisor: it launches workloads, attaches perf, and journals what happens."""
