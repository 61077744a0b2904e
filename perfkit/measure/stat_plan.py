"""The plan for one workload or one command."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from perfkit.errors import PerfkitError, nearest
from perfkit.measure.plan import Plan
from perfkit.measure.settings import make_case, make_command_case, make_method, stat_extras

_TORCHBENCH_METRICS = (
    "ttfb",
    "cpu_peak_mem",
    "gpu_peak_mem",
    "latencies",
    "throughputs",
    "flops",
    "model_flops",
    "none",
)


def stat_plan(workload: str | Sequence[str], settings: Mapping[str, Any], out: str) -> Plan:
    """A list of words is a command."""
    for metric in filter(None, (settings.get("metrics") or "").split(",")):
        if metric.strip() not in _TORCHBENCH_METRICS:
            raise PerfkitError(
                f"--metrics has no {metric}.{nearest(metric, _TORCHBENCH_METRICS)} "
                "The option can be left out: time and memory are always measured."
            )
    if not isinstance(workload, str) or _is_quoted_command(workload):
        words = [workload] if isinstance(workload, str) else workload
        return Plan((make_command_case(words, settings),), make_method(settings), out)
    if workload.startswith("op:"):
        from perfkit.measure.operators.plan import operator_case, operator_files

        cases = (operator_case(workload.removeprefix("op:"), settings),)
        return Plan(cases, make_method(settings), out, inputs=operator_files(cases))
    extras = stat_extras(operators=not settings.get("no_operators"))
    return Plan((make_case(workload, settings),), make_method(settings, extras), out)


def _is_quoted_command(text: str) -> bool:
    """The RISC-V tutorials put the whole Python line in quotes, with no dashes before it."""
    try:
        words = shlex.split(text)
    except ValueError:
        return False
    is_file = os.path.exists(text) or os.path.exists(text.rpartition(":")[0])
    return len(words) > 1 and not is_file and shutil.which(words[0]) is not None
