"""Passes that disturb the workload, and so come after the measuring.

Each is a module of this package with `run(context: Context) -> dict`. The record keeps the result, which
must be plain JSON, under `extras[name]`. If it raises or crashes the worker, the rest of the run is kept.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from ..workloads.contract import Config, Workload


@dataclass(frozen=True)
class Context:
    workload: Workload
    config: Config
    options: dict[str, Any]  # the method's, with what the supervisor's companion supplied
    synchronize: Callable[[], None]
    step_s: float  # the median step; 0 when none ran
    passes: list[dict[str, list[dict[str, int]]]]  # events that count together, with their encodings
    first_outputs: Any = None  # only for the fingerprint, which is taken right after the first step
