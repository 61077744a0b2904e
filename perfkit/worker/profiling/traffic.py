"""The bytes that a call must move, for a model's profile and for an operator's rate alike."""

from __future__ import annotations

from typing import Any, Iterable

import torch


def bytes_moved(read: Iterable[Any], written: Iterable[Any]) -> int:
    """The least traffic: each of these tensors is read or written once."""
    return sum(map(_size_bytes, (*read, *written)))


def _size_bytes(tensor: Any) -> int:
    if tensor.is_sparse:
        return _size_bytes(tensor._values()) + _size_bytes(tensor._indices())
    if tensor.layout != torch.strided or tensor.is_nested:
        return int(tensor.numel() * tensor.element_size()) if tensor.is_mkldnn or tensor.is_nested else 0
    count: int = tensor.element_size()
    for size, stride in zip(tensor.shape, tensor.stride()):
        count *= size if stride else min(size, 1)  # an expanded axis holds one value
    return count
