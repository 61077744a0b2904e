"""The tensors that this process holds on the CPU, and what each is for."""

from __future__ import annotations

import gc
import warnings
from typing import Any, Iterable, Iterator, NamedTuple

import torch

from ..numerics.graphs import constants_of


class Storage(NamedTuple):
    kind: str  # weights, gradients, optimizer or other
    size: int


class Holdings:
    """Found through the garbage collector, as a step that is a plain function does not show its model."""

    def __init__(self, root: Any) -> None:
        kinds = (torch.Tensor, torch.nn.Module, torch.optim.Optimizer)
        # By type: isinstance would wake lazy proxies.
        found = [item for item in gc.get_objects() if issubclass(type(item), kinds)]
        self._modules = [item for item in found if isinstance(item, torch.nn.Module)]
        self._optimizers = [item for item in found if isinstance(item, torch.optim.Optimizer)]
        self._tensors = [item for item in found if isinstance(item, torch.Tensor)]
        self._root = root

    def trained(self) -> list[torch.Tensor]:
        tensors = {id(tensor): tensor for tensor in (*self._weights(), *self._tensors)}
        real = (tensor for tensor in tensors.values() if any(blocks_of(tensor)))
        return [tensor for tensor in real if tensor.requires_grad and tensor.is_leaf]

    def storages(self) -> dict[int, Storage]:
        """By address, so that views and tied weights count once. The first kind that claims one has it."""
        groups = (
            group for optimizer in self._optimizers for group in vars(optimizer).get("param_groups", ())
        )
        states = (
            state for optimizer in self._optimizers for state in vars(optimizer).get("state", {}).values()
        )
        claims: dict[str, Iterable[Any]] = {
            "weights": [*self._weights(), *(weight for group in groups for weight in group["params"])],
            "gradients": [tensor.grad for tensor in self.trained()],
            "optimizer": _nested(list(states)),
            "other": self._tensors,
        }
        found: dict[int, Storage] = {}
        for kind, tensors in claims.items():
            for address, size in (block for tensor in tensors for block in blocks_of(tensor)):
                found.setdefault(address, Storage(kind, size))
        return found

    def _weights(self) -> Iterator[torch.Tensor]:
        yield from (tensor for tensor in self._tensors if isinstance(tensor, torch.nn.Parameter))
        for module in self._modules:
            own = vars(module)
            for holder in (own.get("_parameters", {}), own.get("_buffers", {})):
                yield from (value for _, value in holder.items() if isinstance(value, torch.Tensor))
        if isinstance(self._root, torch.jit.ScriptModule) and hasattr(self._root, "graph"):
            yield from constants_of(self._root).values()


def blocks_of(tensor: Any) -> Iterator[tuple[int, int]]:
    """The address and the size of what a tensor stores on the CPU."""
    if not isinstance(tensor, torch.Tensor) or tensor.device.type != "cpu":
        return
    if type(tensor).__name__ in ("FakeTensor", "FunctionalTensor") or torch.nn.parameter.is_lazy(tensor):
        return
    if tensor.is_sparse:
        yield from (*blocks_of(tensor._indices()), *blocks_of(tensor._values()))
        return
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            storage = tensor.untyped_storage()
            address, size = storage.data_ptr(), storage.nbytes()
    except RuntimeError:
        return  # its layout hides its storage, which then counts as not explained
    if address and size:
        yield address, size


def _nested(value: Any) -> Iterator[Any]:
    if isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _nested(item)
    else:
        yield value
