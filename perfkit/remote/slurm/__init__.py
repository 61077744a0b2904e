"""A sweep on a pool of boards under Slurm. `task` runs on the nodes, and the rest on the login node."""
