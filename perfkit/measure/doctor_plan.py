"""The plan for `doctor`: a short run that needs no torch, and then the checks, the riskiest last."""

from collections.abc import Mapping
from typing import Any

from perfkit.measure.plan import Plan
from perfkit.measure.settings import make_case, make_method

_DEFAULTS = {"events": ["default,tlb"], "min_time": 1.0, "warmup": 2}


def doctor_plan(settings: Mapping[str, Any], out: str) -> Plan:
    chosen = _DEFAULTS | {name: value for name, value in settings.items() if value is not None}
    case = make_case("doctor", chosen, "doctor")
    threads = {"threads": case.threads, "interop_threads": case.interop_threads}
    extras = {"known_loops": {}, "torch_import": threads, "torch_kernels": {}}
    return Plan((case,), make_method(chosen, extras), out)
