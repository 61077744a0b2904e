import dataclasses
import typing

from perfkit.record.extras import EXTRAS
from perfkit.record.outside import Holds
from perfkit.record.run import Record

# The text fields that hold our own words, or names from torch, perf and the hardware.
NEVER_SCRUBBED = {
    "Record": "run started perfkit_version key",
    "Case": "test device dtype mode input_shape cpus",
    "Method": "events label",
    "Machine": (
        "host model cpu arch isa vector core_ids compatible pmu_node governor kernel os distro gpus facts"
    ),
    "Core": "name counters vector unfiltered not_ratios notes if_missing",
    "Meaning": "counts rate",
    "Counting": "perf_version passes",
    "Event": "name privilege printed",
    "Software": "python torch_stamp",
    "Torch": "version git_version cpu_capability blas_kernel quantized_engines devices",
    "Surroundings": "digest code_stamp",
    "Built": "digest unit input_size",
    "Phase": "name perf_output",
    "Count": "event unit privilege scope",
    "Failure": "phase signal missing",
    "Sample": "phase",
    "Reported": "source metric unit",
    "Extra": "data signal",  # its data is scrubbed as the type that extras.py declares
    "Series": "event unit",
    "Fingerprint": "weights inputs seed",
    "Operators": "events",
    "Operator": "name shapes inputs slow_path",
    "Part": "name",
    "Symbol": "name",
    "Stack": "module operator",
    "Excerpt": "code",
    "Rate": "source",
    "Span": "phase",
    "MemoryPart": "name",
    "Memory": "peak_operator peak_module",
    "Check": "different_weights",
    "Layer": "module type",
    "Export": "format",
    "Call": "name text",
    "OperatorCheck": "problem against",
    "LoopCount": "event",
    "TorchKernels": "tried wrong onednn_isa onednn_kernel",
    "Answer": "events output",
    "VectorTrial": "name signal",
    "Hwprobe": "extensions misaligned",
}


def test_each_text_field_is_marked_or_known_to_be_ours():
    unmarked = {}

    def holds_text(kind):
        if dataclasses.is_dataclass(kind):
            fields = [f for f in dataclasses.fields(kind) if holds_text(f.type) and Holds not in f.metadata]
            unmarked[kind.__name__] = {f.name for f in fields} - {
                *NEVER_SCRUBBED.get(kind.__name__, "").split()
            }
            return False
        inner = typing.get_args(kind)[typing.get_origin(kind) is dict :]
        return kind in (str, typing.Any) or any(list(map(holds_text, inner)))

    for kind in (Record, *(extra.result for extra in EXTRAS.values())):
        holds_text(kind)
    undecided = {name: fields for name, fields in unmarked.items() if fields}
    assert not undecided, "Mark each as record/outside.py says, or add it to NEVER_SCRUBBED."
