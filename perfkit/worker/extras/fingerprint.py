"""A few of the first step's outputs, with digests of what they were computed from.

Every eval run pays for this, so it reads single values and copies no large tensor.
"""

from __future__ import annotations

import math
import sys
from itertools import islice
from typing import Any

from . import Context

_MOST_OUTPUTS = 4
_SAMPLES = 64
_MOST_EXACT_BYTES = 16 << 20


def run(context: Context) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    if torch is None or context.config.test != "eval":
        return {}
    from ..numerics.difference import FINGERPRINT_TOLERANCES, tolerance_for
    from ..numerics.digests import weights_of
    from ..numerics.summarise import dtype_name
    from ..workloads.tensors import tensors_in

    workload = context.workload
    filled = (tensor for tensor in tensors_in(context.first_outputs) if tensor.numel() and not tensor.is_meta)
    outputs = list(islice(filled, _MOST_OUTPUTS))
    if not outputs:
        return {}
    return {
        "outputs": [_output(tensor) for tensor in outputs],
        "tolerance": tolerance_for(
            workload.dtype or context.config.dtype, *map(dtype_name, outputs), table=FINGERPRINT_TOLERANCES
        ),
        "weights": _digests(list(weights_of(workload.module).values())),
        "inputs": _digests(list(tensors_in(workload.inputs))),
        "seed": str(torch.initial_seed()),  # drawn afresh in each process, unless the workload sets it
    }


def _output(tensor: Any) -> dict[str, Any]:
    from ..numerics.digests import sample
    from ..numerics.summarise import plain

    dense = plain(tensor)
    # The extremes see every value, so they show a NaN or a wild one between the samples.
    extremes = [float(dense.amin()), float(dense.amax())]
    return {
        "shape": list(dense.shape),
        "samples": _for_json(sample(dense, _SAMPLES)),
        "extremes": _for_json(extremes),
    }


def _for_json(values: list[float]) -> list[float | None]:
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values]


def _digests(tensors: list[Any]) -> dict[str, str]:
    from ..numerics.digests import exact_digest, sampled_digests

    if not tensors:
        return {}
    digests = sampled_digests(tensors)
    size_bytes = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    in_place = all(
        tensor.is_cpu and tensor.layout == sys.modules["torch"].strided and tensor.is_contiguous()
        for tensor in tensors
    )
    if "fp32" in digests and in_place and size_bytes <= _MOST_EXACT_BYTES:
        digests["exact"] = exact_digest(tensors)
    return digests
