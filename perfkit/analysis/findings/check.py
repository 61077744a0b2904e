"""What a check found, and whether the data or the arithmetic is to blame."""

from collections.abc import Iterable

from perfkit.analysis.findings import Finding
from perfkit.analysis.units import listed
from perfkit.record.check import Check, Layer
from perfkit.record.extras import CHECK
from perfkit.record.run import Record

_DEAD_RMS = 1e-6


def find(record: Record) -> Iterable[Finding]:
    if error := CHECK.error(record):
        yield Finding("check-unfinished", "error", f"The check did not finish: {error}")
    check = CHECK.of(record)
    if check is None:
        return
    if check.refused:
        yield Finding("check-unfinished", "error", check.refused)
    if layer := check.first_divergence:
        yield Finding("divergence", "error", _seen(layer), _advice(check))
    if check.weights == "different":
        where = f", in {listed(check.different_weights)}" if check.different_weights else ""
        yield Finding(
            "weights-differ",
            "warning",
            f"The weights differ from the reference's{where}.",
            "Load the same ones from a file on both sides: a seed does not give the same weights on "
            "another architecture or torch.",
        )
    if check.inputs == "different":
        yield Finding(
            "inputs-differ",
            "warning",
            "The inputs differ from the reference's.",
            "Load the same ones from a file on both sides, or compute them without a random generator.",
        )
    rms = check.layers[-1].rms if check.layers else None
    if rms is not None and rms < _DEAD_RMS and not check.first_divergence:
        yield Finding(
            "dead-output",
            "warning",
            f"The output's RMS is {rms:.1e}, which is so near zero that agreement means little.",
            "Use trained weights, or ones that keep activations near 1.",
        )


def _seen(layer: Layer) -> str:
    name = f"Layer {layer.module} ({layer.type})" if layer.type else "The model's output"
    name += f", in its call {layer.call + 1}," if layer.call else ""
    if layer.problem == "shape":
        return f"{name} has another shape than in the reference."
    if layer.problem == "mismatch" and layer.error is not None and layer.tolerance is not None:
        return f"{name} is off by up to {layer.error:.3g} of its RMS; the tolerance is {layer.tolerance:.3g}."
    if layer.problem == "Inf" and layer.tolerance is not None:
        return f"{name} has Inf here, or has it in the reference and not here."
    return f"{name} has {layer.problem}."


def _advice(check: Check) -> str:
    if not check.reference:
        return "No reference was saved. Try --dtype fp32, and look at that layer's weights and inputs."
    if "different" in (check.weights, check.inputs):
        return "The data differ, so this does not show that the arithmetic is wrong."
    if (check.weights, check.inputs) == ("same", "same"):
        cause = "The weights and inputs are the same, so the arithmetic differs."
    else:
        hidden = "weights" if check.weights == "unknown" else "inputs"
        cause = f"The {hidden} could not be compared: make sure that they are the same."
    if len(check.layers) == 1:
        return f"{cause} Only the output could be compared. Use two eager modules to compare each layer."
    return f"{cause} `perfkit ops --check` tests each operator alone."
