"""Telling whether two machines computed the same tensors, without shipping the tensors.

The supervisor reads references too, so `summary`, `difference`, `envelope`, `reference` and `verdict` never
import torch.
"""
