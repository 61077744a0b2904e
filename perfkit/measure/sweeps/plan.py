"""From a sweep's workloads or plan, and its options, to a Plan."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.measure.operators.plan import operator_case, operator_files
from perfkit.measure.plan import Plan, case_key
from perfkit.measure.settings import CASE_SETTINGS, make_case, make_method, stat_extras
from perfkit.measure.sweeps.axes import axis_from_options
from perfkit.measure.sweeps.plan_file import Group, PlanFile, overlaid, read_plan
from perfkit.record.case import Case

_MOST_CASES = 100_000
# Beside models in one sweep, these would measure the same operator or load several times under other names.
_FOR_MODELS = ("batch_size", "channels_last", "pretrained", "data", "input_shape", "torchbench")
_NOT_FOR_OPERATORS = (*_FOR_MODELS, "trust_pickle")
_NOT_FOR_LOADS = (*_FOR_MODELS, "test", "dtype", "mode")


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    baseline: str | None


def make_sweep(words: Sequence[str], options: Mapping[str, Any]) -> Sweep:
    """`words` are workloads, or one TOML plan. An option that is given replaces the plan's setting."""
    given = {name: value for name, value in options.items() if value is not None}
    written = _written(words)
    axes = {name: axis_from_options(name, given[name]) for name in CASE_SETTINGS if name in given}
    groups = [Group(group.workloads, overlaid(group.axes, axes)) for group in written.groups]
    count = sum(len(group.workloads) * math.prod(map(len, group.axes.values())) for group in groups)
    if count > _MOST_CASES:
        raise PerfkitError(f"These axes multiply to {count:,} cases. Keep a sweep under {_MOST_CASES:,}.")
    settings = written.settings | given
    method = make_method(settings, stat_extras(operators=settings.get("operators", True)))
    cases = {case_key(case, method): case for group in groups for case in _cases(group)}
    plan = Plan(
        tuple(cases.values()),
        method,
        os.path.expanduser(settings.get("out") or Plan.out),
        resume=True,
        retry_failed=bool(given.get("retry_failed")),
        inputs=operator_files(list(cases.values())),
    )
    return Sweep(plan, settings.get("baseline"))


def _written(words: Sequence[str]) -> PlanFile:
    plans = [word for word in words if word.lower().endswith(".toml")]
    if not words:
        raise PerfkitError("Name the workloads, or a TOML plan. Try: perfkit sweep BERT_tiny --bs 1,2")
    if plans and len(words) > 1:
        raise PerfkitError(f"{plans[0]} is a plan, and names its own workloads. Give it alone.")
    return read_plan(plans[0]) if plans else PlanFile((Group(tuple(words)),))


def _cases(group: Group) -> Iterator[Case]:
    for workload, *values in itertools.product(group.workloads, *group.axes.values()):
        settings = dict(zip(group.axes, values, strict=True))
        if workload.startswith("op:"):
            yield from _operator(workload.removeprefix("op:"), _without(settings, _NOT_FOR_OPERATORS), group)
        elif workload.startswith("load:"):
            case = make_case(workload.removeprefix("load:"), _without(settings, _NOT_FOR_LOADS), "load")
            yield dataclasses.replace(case, options={"cache": "warm"})
        else:
            yield make_case(workload, settings)


def _operator(name: str, settings: dict[str, Any], group: Group) -> Iterator[Case]:
    try:
        yield operator_case(name, settings)
    except PerfkitError:
        # Many operators have no backward test. A wrong name is refused when its eval case comes.
        if not (settings.get("test") == "train" and "eval" in group.axes["test"]):
            raise


def _without(settings: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}
