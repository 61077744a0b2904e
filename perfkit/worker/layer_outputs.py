"""Runs one forward pass, and summarises what each module gave."""

from __future__ import annotations

import sys
from collections import Counter
from itertools import islice
from typing import Any, Callable, Iterator, Mapping

import torch

from .numerics import graphs
from .numerics.reference import OUTPUT, Call
from .numerics.summarise import summarise
from .numerics.summary import SIZES
from .workloads import input_state
from .workloads.tensors import tensors_in

_MOST_CALLS = 4  # of one module: a recurrent cell may have thousands
_MOST_LAYER_OUTPUTS = 4
_MOST_OUTPUTS = 256
_BUDGET_BYTES = 3_000_000
_BYTES_PER_SIZE = 11


def size_for(module: Any) -> int:
    """The largest summaries that keep a reference small."""
    layers = sum(1 for _ in module.modules()) if isinstance(module, torch.nn.Module) else 1
    return next((size for size in SIZES if layers * size * _BYTES_PER_SIZE <= _BUDGET_BYTES), SIZES[-1])


def trace_module(module: Any, inputs: tuple[Any, ...], size: int) -> list[Call]:
    calls: list[Call] = []
    counts: Counter[str] = Counter()

    def keep(name: str, type_name: str, value: Any) -> None:
        # At once, as the next layer may overwrite its input.
        if counts[name] < _MOST_CALLS:
            tensors = islice(tensors_in(value), _MOST_LAYER_OUTPUTS)
            if summaries := [summarise(tensor, size) for tensor in tensors]:
                calls.append(Call(name, type_name, counts[name], summaries))
        counts[name] += 1

    restore = input_state.keep(inputs)  # for a second pass, as a model may change its inputs
    with torch.no_grad():
        if graphs.has_graph(module):
            try:
                graphs.visit(module, inputs, keep)
            except (RuntimeError, AttributeError, TypeError) as error:
                print(f"Only the output is checked, as the layers cannot be read: {error}", file=sys.stderr)
                calls.clear()
        elif _takes_hooks(module):
            outputs = _with_hooks(module, inputs, keep)
            # A hook turns off this layer's fused kernel, which is the one that is measured.
            if not any(isinstance(layer, torch.nn.TransformerEncoderLayer) for layer in module.modules()):
                return [*calls, output_call(outputs, size)]
        restore()
        return [*calls, output_call(module(*inputs), size)]


def output_call(outputs: Any, size: int) -> Call:
    return Call(
        OUTPUT, "", 0, [summarise(tensor, size) for tensor in islice(_arrays(outputs), _MOST_OUTPUTS)]
    )


def _takes_hooks(module: Any) -> bool:
    """Hooks would change what torch.compile generates."""
    is_compiled = hasattr(module, "_orig_mod") or isinstance(module, torch.jit.ScriptModule)
    return isinstance(module, torch.nn.Module) and not is_compiled


def _with_hooks(module: Any, inputs: tuple[Any, ...], keep: Callable[[str, str, Any], None]) -> Any:
    def hook_for(name: str) -> Callable[..., None]:
        return lambda layer, _, value: keep(name, type(layer).__name__, value)

    handles = [
        layer.register_forward_hook(hook_for(name))
        for name, layer in module.named_modules()
        if name and not isinstance(layer, torch.jit.ScriptModule)
    ]
    try:
        return module(*inputs)
    finally:
        for handle in handles:
            handle.remove()


def _arrays(value: Any) -> Iterator[torch.Tensor]:
    """A callable of another framework gives its own arrays, or plain numbers."""
    if isinstance(value, (tuple, list)) and value and all(isinstance(item, (int, float)) for item in value):
        yield torch.tensor(value, dtype=torch.float64)
    elif isinstance(value, (tuple, list, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays(item)
    elif isinstance(value, (int, float)):
        yield torch.tensor(value, dtype=torch.float64)
    elif hasattr(value, "__array__") and not isinstance(value, torch.Tensor):
        array = value.__array__()
        if array.dtype.kind in "biufc":
            yield torch.from_numpy(array.copy())
    else:
        yield from tensors_in(value)
