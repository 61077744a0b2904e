"""Telling whether two machines computed the same tensors, without shipping the tensors.

    summary.py     Summary: what is kept of a tensor, and its JSON
    summarise.py   summarise(tensor) -> Summary
    difference.py  difference(actual, expected, tolerance) -> Difference, and the tolerances
    digests.py     digests of weights and inputs

Only summarise.py and digests.py import torch.
"""
