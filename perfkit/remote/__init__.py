"""Carrying out a plan on other machines: boards over ssh, and a pool of them under Slurm."""
