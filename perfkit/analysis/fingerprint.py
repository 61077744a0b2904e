"""Whether two runs gave different outputs for the same weights and inputs."""

import math
from dataclasses import dataclass
from typing import Literal

from perfkit.analysis.units import figure, percent
from perfkit.record.check import Fingerprint, Output
from perfkit.record.extras import FINGERPRINT
from perfkit.record.run import Record
from perfkit.worker.names import parse_workload


@dataclass(frozen=True)
class Outputs:
    """What is known of two sides' answers."""

    state: Literal["agree", "differ", "unchecked"]
    sentence: str
    error: float | None = None  # the largest, over the RMS


def outputs_of(a: Record, b: Record) -> Outputs:
    first, second = FINGERPRINT.of(a), FINGERPRINT.of(b)
    if first is None or second is None:
        return unchecked("only an eval step that returns tensors leaves a sample of them")
    if not (sameness := _sameness(a, b, first, second)):
        return unchecked("nothing shows that both sides had the same weights and inputs")
    if [output.shape for output in first.outputs] != [output.shape for output in second.outputs]:
        return unchecked("their shapes differ")  # a mode may drop or reorder outputs
    pairs = list(zip(first.outputs, second.outputs, strict=True))
    if any(_gaps(ours) != _gaps(theirs) for ours, theirs in pairs):
        return Outputs(
            "differ", f"With {sameness}, the outputs have NaN or Inf in one run where the other has numbers."
        )
    error = max((_error(ours, theirs) for ours, theirs in pairs), default=0.0)
    tolerance = max(first.tolerance, second.tolerance)
    if error <= tolerance:
        return Outputs(
            "agree",
            f"The outputs agree: in a sample of them, the largest error is {error:.2g} of their RMS.",
            error,
        )
    size = percent(error) + " of" if error < 10 else figure(error) + " times"
    sentence = (
        f"With {sameness}, the outputs differ by up to {size} their RMS; "
        f"rounding explains at most {tolerance * 100:g}%."
    )
    return Outputs("differ", sentence, error)


def unchecked(reason: str) -> Outputs:
    return Outputs("unchecked", f"The outputs were not checked: {reason.rstrip('.')}.")


def _sameness(a: Record, b: Record, first: Fingerprint, second: Fingerprint) -> str:
    """The evidence that both runs computed the same thing, or nothing."""
    weights, inputs = _same(first.weights, second.weights), _same(first.inputs, second.inputs)
    if weights is False or inputs is False or a.case.data != b.case.data:
        return ""
    if a.case.data and a.case.mode != b.case.mode:
        return ""  # TorchScript's first step reads one batch more
    if weights and inputs:
        return "the same weights and inputs"
    # The weights are out of sight, so the workload's definition has to vouch for them.
    shaping = [(r.built.digest, r.case.pretrained, r.case.batch_size, r.case.input_shape) for r in (a, b)]
    if not a.built.digest or shaping[0] != shaping[1]:
        return ""
    if parse_workload(a.case.workload).kind not in ("script", "torchbench"):
        return "the same weights and inputs" if inputs else ""
    # torch promises the same draws from a seed only within one release on one architecture.
    draws = [(r.software.torch and r.software.torch.version, r.machine.arch) for r in (a, b)]
    seeded = first.seed and first.seed == second.seed and draws[0] == draws[1]
    return "the same source and seed" if seeded else ""


def _same(ours: dict[str, str], theirs: dict[str, str]) -> bool | None:
    shared = [key for key in ("exact", "fp32", "fp16", "bf16") if key in ours and key in theirs]
    return ours[shared[0]] == theirs[shared[0]] if shared else None


def _gaps(output: Output) -> list[bool]:
    return [value is None for value in output.samples + output.extremes]


def _error(ours: Output, theirs: Output) -> float:
    """Symmetric. A value above the RMS is scaled by itself: a few samples say little of a long tail."""
    samples = [value for value in ours.samples + theirs.samples if value is not None]
    rms = math.hypot(*samples) / math.sqrt(len(samples) or 1)
    pairs = zip(ours.samples + ours.extremes, theirs.samples + theirs.extremes, strict=True)
    unequal = [(x, y) for x, y in pairs if x is not None and y is not None and x != y]
    return max((abs(x - y) / (max(rms, min(abs(x), abs(y))) or abs(x - y)) for x, y in unequal), default=0.0)
