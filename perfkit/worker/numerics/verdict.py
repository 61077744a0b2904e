"""Holds one forward pass against a reference. The result is the JSON of record/check.py's `Check`."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .difference import Difference, difference, not_finite, tolerance_for
from .reference import OUTPUT, Call, Data, Reference, for_another_workload

_MOST_NAMED_WEIGHTS = 8


def alone(actual: Reference) -> list[dict[str, Any]]:
    """With nothing to compare, a layer can still fail by NaN or Inf."""
    layers = []
    for call in actual.calls:
        problems = [not_finite(summary, masks=call.module != OUTPUT) for summary in call.outputs]
        layers.append({**_named(call), "problem": next(filter(None, problems), "")})
    return layers


def require_same_workload(actual: Reference, expected: Reference, name: str) -> None:
    """Two files are one workload when they have one structure: a fix or a fault changes the text."""
    if _same_definition(actual, expected):
        return
    ours, theirs = _weight_shapes(actual), _weight_shapes(expected)
    if actual.from_graph or expected.from_graph:  # saving may untie shared weights
        ours, theirs = sorted(set(ours)), sorted(set(theirs))
    layers = [{call.module for call in side.calls} - {OUTPUT} for side in (actual, expected)]
    outputs = [[summary.shape for summary in side.calls[-1].outputs] for side in (actual, expected)]
    evidence = ""
    if ours and theirs:
        evidence = "" if ours == theirs else "their weights have other shapes"
    elif outputs[0] != outputs[1]:
        evidence = "their outputs have other shapes"
    elif all(layers) and not layers[0] & layers[1]:
        evidence = "they share no layer"
    if evidence:
        raise for_another_workload(name, expected.origin, actual.origin.workload, f" ({evidence})")


def against(actual: Reference, expected: Reference, tolerance: float | None) -> dict[str, Any]:
    dtypes = (actual.origin.dtype, expected.origin.dtype)
    partners = _partners(actual, expected)
    layers = []
    for call, unpaired in zip(actual.calls, alone(actual)):
        if partner := partners.get((call.module, call.number)):
            layers.append(_compared(call, partner, dtypes, tolerance))
        elif unpaired["problem"]:
            layers.append(unpaired)
    weights, different = _weights(actual, expected)
    return {
        "layers": layers,
        "reference": str(expected.origin),
        "weights": weights,
        "different_weights": different[:_MOST_NAMED_WEIGHTS],
        "inputs": _inputs(actual, expected),
    }


def _same_definition(actual: Reference, expected: Reference) -> bool:
    return bool(actual.origin.digest) and actual.origin.digest == expected.origin.digest


def _partners(actual: Reference, expected: Reference) -> dict[tuple[str, int], Call]:
    """The reference's calls that stand for the same thing in both."""
    calls = expected.calls
    if (actual.origin.dtype == "int8") != (expected.origin.dtype == "int8"):
        calls = calls[-1:]  # quantizing fuses layers under the name of the first
    elif actual.from_graph != expected.from_graph:
        # A graph tells only a module's last tensor, and may not tell its calls apart.
        counts = Counter(call.module for call in actual.calls + expected.calls)
        shapes = {call.module: [summary.shape for summary in call.outputs] for call in actual.calls}
        calls = [
            call
            for call in calls[:-1]
            if counts[call.module] == 2 and shapes.get(call.module) == [s.shape for s in call.outputs]
        ] + calls[-1:]
    return {(call.module, call.number): call for call in calls}


def _compared(call: Call, partner: Call, dtypes: tuple[str, str], tolerance: float | None) -> dict[str, Any]:
    results = []
    for ours, theirs in zip(call.outputs, partner.outputs):
        limit = tolerance_for(*dtypes, ours.dtype, theirs.dtype) if tolerance is None else tolerance
        found = difference(ours, theirs, limit, masks=call.module != OUTPUT, exactly=tolerance is not None)
        results.append(found)
    # Releases of torch differ in what else a layer returns, but the model's own outputs must all be there.
    if call.module == OUTPUT and len(call.outputs) != len(partner.outputs):
        results = [Difference(None, 0.0, "shape")]
    worst = max(results, key=lambda result: (bool(result.problem), result.error or 0))
    error = None if worst.error is None else _rounded(worst.error)
    return {
        **_named(call),
        "error": error,
        "tolerance": _rounded(worst.tolerance),
        "problem": worst.problem,
    }


def _named(call: Call) -> dict[str, Any]:
    rms = max(summary.rms for summary in call.outputs)
    return {"module": call.module, "type": call.type, "call": call.number, "rms": _rounded(rms)}


def _rounded(value: float) -> float:
    return float(f"{min(value, 1e99):.4g}")


def _weight_shapes(reference: Reference) -> list[tuple[int, ...]]:
    return sorted(tuple(weight.shape) for weight in reference.weights.values() if weight.is_parameter)


def _weights(actual: Reference, expected: Reference) -> tuple[str, list[str]]:
    pairs = {
        name: (ours, expected.weights[name])
        for name, ours in actual.weights.items()
        if name in expected.weights
    }
    if pairs and all(ours.dtype == theirs.dtype for ours, theirs in pairs.values()):
        different = [name for name, (ours, theirs) in pairs.items() if ours.digest != theirs.digest]
        parameters = [name for name, weight in actual.weights.items() if weight.is_parameter]
        if different or all(name in pairs for name in parameters):
            return "different" if different else "same", different
    same = _same_digests(actual.weight_digests, expected.weight_digests)
    if same is None and actual.origin.source == "saved" and _same_definition(actual, expected):
        same = True
    if same is False and actual.from_graph != expected.from_graph:
        same = None  # the digest goes by order, which saving does not keep
    return _word(same), []


def _inputs(actual: Reference, expected: Reference) -> str:
    def described(inputs: list[Data], field: str) -> list[str]:
        return [getattr(data, field) for data in inputs]

    if actual.inputs and described(actual.inputs, "dtype") == described(expected.inputs, "dtype"):
        return _word(described(actual.inputs, "digest") == described(expected.inputs, "digest"))
    return _word(_same_digests(actual.input_digests, expected.input_digests))


def _same_digests(ours: dict[str, str], theirs: dict[str, str]) -> bool | None:
    """By the finest digest that both have; None when they have none in common."""
    shared = [key for key in ("fp32", "fp16", "bf16") if key in ours and key in theirs]
    return ours[shared[0]] == theirs[shared[0]] if shared else None


def _word(same: bool | None) -> str:
    return "unknown" if same is None else "same" if same else "different"
