"""What the passes of `profile` leave in a record. Every figure is per step, unless it says otherwise."""

from dataclasses import dataclass, field
from typing import Any

from perfkit.record.outside import PATHS


@dataclass(frozen=True)
class Operator:
    """One operator with one set of input shapes."""

    name: str
    calls: float
    seconds: float
    shapes: str = ""
    # The longest call's arguments: {"shape", "dtype"} for a tensor, a number, a list of these, or None.
    inputs: tuple[Any, ...] = ()
    merged: int = 0  # this entry is the sum of so many light sets of shapes
    flops: float | None = None
    moved_bytes: float | None = None
    counts: dict[str, float] = field(default_factory=dict)
    composite: bool = False  # it has no kernel, and only calls other operators
    uncounted: bool = False  # it holds matrix products whose FLOPs are not known
    slow_path: str = ""  # a fallback operator that it called


@dataclass(frozen=True)
class Part:
    """The operators of one module, type of module, or stage of training."""

    name: str
    calls: float
    seconds: float
    flops: float | None = None


@dataclass(frozen=True)
class Operators:
    steps: int  # times are those of the median one, and counts the mean
    step_s: float  # under the profiler
    entries: tuple[Operator, ...]
    stages: tuple[Part, ...] = ()
    module_types: tuple[Part, ...] = ()
    modules: tuple[Part, ...] = ()
    events: tuple[str, ...] = ()
    counted_step_s: float | None = None  # with the counters read around each call
    page_fault_s: float | None = None  # the CPU time of one, measured beside the step
    onednn_enabled: bool = True
    compiled: bool = False
    launches_only: bool = False  # the times are those of queueing work for an accelerator
    counting_problem: str = field(default="", metadata=PATHS)
    trace_problem: str = field(default="", metadata=PATHS)


@dataclass(frozen=True)
class Symbol:
    library: str = field(metadata=PATHS)
    name: str  # empty for the samples of a library that no listed symbol covers
    samples: int


@dataclass(frozen=True)
class Kernels:
    steps: int
    seconds: float  # of the whole pass
    symbols: tuple[Symbol, ...]
    user_s: float = 0  # likewise, by the kernel's accounting
    system_s: float = 0
    hertz: int = 0
    user_only: bool = False  # perf was not allowed to sample Linux itself


@dataclass(frozen=True)
class Rate:
    per_second: float
    source: str
    independent: bool = False  # of torch and of its BLAS


@dataclass(frozen=True)
class Roofs:
    threads: int
    bandwidth: Rate | None = None  # bytes read and written
    buffer_bytes: int = 0
    compute: tuple[Rate, ...] = ()  # fp32 FLOPs, by each measure that could be had
