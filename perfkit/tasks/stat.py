"""`stat`: measuring one workload or one command."""

import os
import shlex
import shutil

from perfkit.errors import PerfkitError, nearest
from perfkit.measure.cases import Workload, make_case, make_command_case, make_method, stat_extras
from perfkit.measure.plan import Plan
from perfkit.measure.progress import Observer
from perfkit.settings.commands import StatSettings
from perfkit.settings.table import Settings
from perfkit.tasks.result import Result
from perfkit.tasks.running import carry_out, conclude, out_folder
from perfkit.worker.names import parse_workload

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


def stat(workload: Workload, settings: StatSettings, observer: Observer) -> Result:
    for metric in filter(None, (settings.metrics or "").split(",")):
        if metric.strip() not in _TORCHBENCH_METRICS:
            raise PerfkitError(
                f"--metrics has no {metric}.{nearest(metric, _TORCHBENCH_METRICS)} "
                "The option can be left out: time and memory are always measured."
            )
    return conclude(
        carry_out(stat_plan(workload, settings, operators=not settings.no_operators), settings, observer)
    )


def stat_plan(workload: Workload, settings: Settings, *, operators: bool) -> Plan:
    out = out_folder(settings)
    if not isinstance(workload, str) or _is_quoted_command(workload):
        words = [workload] if isinstance(workload, str) else workload
        return Plan((make_command_case(words, settings),), make_method(settings), out)
    if (name := parse_workload(workload)).kind == "operator":
        from perfkit.measure.operators.plan import operator_case, operator_files

        cases = (operator_case(name, settings),)
        return Plan(cases, make_method(settings), out, inputs=operator_files(cases))
    return Plan(
        (make_case(workload, settings),), make_method(settings, stat_extras(operators=operators)), out
    )


def _is_quoted_command(text: str) -> bool:
    """The RISC-V tutorials put the whole Python line in quotes, with no dashes before it."""
    try:
        words = shlex.split(text)
    except ValueError:
        return False
    is_file = os.path.exists(text) or os.path.exists(text.rpartition(":")[0])
    return len(words) > 1 and not is_file and shutil.which(words[0]) is not None
