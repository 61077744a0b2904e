"""What a sweep would do, found without running or changing anything."""

from dataclasses import dataclass

from perfkit.measure.header import Headers
from perfkit.measure.plan import Plan, case_key
from perfkit.measure.sweeps.combinations import prepare_all
from perfkit.measure.sweeps.resume import Earlier
from perfkit.record.case import Case


@dataclass(frozen=True)
class Planned:
    case: Case
    state: str  # "to run", "to resume", "to skip", or "finished"
    processes_left: int
    detail: str = ""


def preview(plan: Plan) -> list[Planned]:
    """Raises PerfkitError for a wrong plan, as carrying it out would."""
    earlier = Earlier(plan, Headers(plan).machine.host)
    repeat, planned = plan.method.repeat, []
    for asked, prepared in zip(plan.cases, prepare_all(plan), strict=True):
        key = case_key(asked, plan.method)
        if kept := earlier.kept(key, prepared):
            planned.append(Planned(prepared.case, "finished", 0, kept[0].status))
        elif problem := prepared.refusal or prepared.memory_problem():
            planned.append(Planned(prepared.case, "to skip", 0, problem))
        elif done := earlier.journalled_processes(key, prepared):
            planned.append(Planned(prepared.case, "to resume", repeat - done, f"{done} of {repeat} done"))
        else:
            planned.append(Planned(prepared.case, "to run", repeat))
    return planned
