"""From a sweep's workloads or plan, and its options, to a Plan."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from perfkit.errors import PerfkitError
from perfkit.measure.cases import Workload, load_case, make_case, make_command_case, make_method, stat_extras
from perfkit.measure.operators.plan import operator_case, operator_files
from perfkit.measure.plan import Plan, case_key
from perfkit.measure.sweeps.axes import Axes
from perfkit.measure.sweeps.plan_file import Group, PlanFile, overlaid, read_plan
from perfkit.record.case import Case
from perfkit.settings.commands import SweepSettings
from perfkit.settings.table import DEFAULT_OUT, Settings, not_for
from perfkit.worker.names import WorkloadName, parse_workload


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    baseline: str | None


def make_sweep(workloads: Sequence[Workload], axes: Axes, given: SweepSettings) -> Sweep:
    """`workloads` may be one TOML plan. An axis or a setting that is given replaces the plan's."""
    written = _written(workloads)
    groups = overlaid((group, Group((), axes)) for group in written.groups)
    settings = written.settings.replace(**given.given())
    method = make_method(settings, stat_extras(operators=not settings.no_operators))
    cases = {case_key(case, method): case for group in groups for case in _cases(group)}
    plan = Plan(
        tuple(cases.values()),
        method,
        os.path.expanduser(settings.out or DEFAULT_OUT),
        resume=True,
        retry_failed=settings.retry_failed,
        inputs=operator_files(list(cases.values())),
    )
    return Sweep(plan, settings.baseline)


def _written(words: Sequence[Workload]) -> PlanFile:
    plans = [word for word in words if isinstance(word, str) and word.lower().endswith(".toml")]
    if not words:
        raise PerfkitError("Name the workloads, or a TOML plan. Try: perfkit sweep BERT_tiny --bs 1,2")
    if plans and len(words) > 1:
        raise PerfkitError(f"{plans[0]} is a plan, and names its own workloads. Give it alone.")
    return read_plan(plans[0]) if plans else PlanFile((Group(tuple(words)),))


def _cases(group: Group) -> Iterator[Case]:
    for workload, *values in itertools.product(group.workloads, *group.axes.values()):
        settings = Settings(**dict(zip(group.axes, values, strict=True)))
        if not isinstance(workload, str):
            yield make_command_case(workload, _only_for("command", settings))
        elif (name := parse_workload(workload)).kind == "operator":
            yield from _operator(name, _only_for("operator", settings), group)
        elif name.kind == "load":
            yield load_case(name.path, _only_for("load", settings))
        else:
            yield make_case(workload, settings)


def _operator(name: WorkloadName, settings: Settings, group: Group) -> Iterator[Case]:
    try:
        yield operator_case(name, settings)
    except PerfkitError:
        # Many operators have no backward test. A wrong name is refused when its eval case comes.
        if not (settings.test == "train" and "eval" in group.axes["test"]):
            raise


def _only_for(kind: str, settings: Settings) -> Settings:
    """Beside models in one sweep, their axes would measure the same thing several times under other names."""
    return settings.replace(**dict.fromkeys(not_for(kind)))
