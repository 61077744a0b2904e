"""Inputs that change, denormal values, a batch that was not the one asked for, and a disturbed profile."""

from collections.abc import Iterator

from perfkit.analysis.findings import Finding
from perfkit.analysis.units import listed, percent
from perfkit.record.extras import HAZARDS
from perfkit.record.run import Record


def find(record: Record) -> Iterator[Finding]:
    hazards = HAZARDS.of(record)
    if hazards is None:
        return
    if hazards.changed_inputs:
        yield Finding(
            "inputs-changed",
            "warning",
            f"The model changes its inputs ({listed(hazards.changed_inputs)}), so later steps do not get "
            "what the first one got, and may do other work.",
            "Change a copy in forward: write `x = x / 255` for `x /= 255`, and copy a list "
            "before adding to it.",
        )
    if hazards.denormals:
        places = listed([f"{percent(found.share)} of {found.name}" for found in hazards.denormals])
        yield Finding(
            "denormals",
            "warning",
            f"The weights or inputs hold denormal numbers, which are very near zero: {places}. "
            "Some CPUs compute with these a hundred times more slowly.",
            "Call torch.set_flush_denormal(True) at the top of your file or, where that returns False, set "
            "those values to zero.",
        )
    if hazards.ignored_batch_size:
        yield Finding(
            "batch-ignored",
            "warning",
            f"The model ignored --bs {hazards.ignored_batch_size}: no dimension or list in its "
            "inputs has that "
            f"size. The batch is taken to be {record.case.batch_size}, from the first dimension.",
            "Make the inputs with config.batch_size in build().",
        )
    if hazards.assumed_batch_size:
        yield Finding(
            "batch-assumed",
            "note",
            f"The batch is taken to be {hazards.assumed_batch_size}, as --bs says and one size in the inputs "
            "agrees, but build() never read config.batch_size.",
            "If that size is not the batch, the throughput is wrong: make the inputs with config.batch_size.",
        )
    if hazards.preempted_share:
        yield Finding(
            "profile-preempted",
            "note",
            f"A thread waited for a CPU during {percent(hazards.preempted_share)} of the profiled step. "
            "That time is charged to the operators that it fell in, so their order may be wrong.",
            "Run it again when the machine is quiet, with no more threads than CPUs.",
        )
