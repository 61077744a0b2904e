"""Where a plan runs: here, detached, on boards over ssh, or on Slurm."""

from typing import NoReturn

from perfkit.cli.options import Settings, group
from perfkit.errors import PerfkitError
from perfkit.measure.execute import Outcome, execute
from perfkit.measure.plan import Plan
from perfkit.measure.progress import Observer

# fmt: off
ELSEWHERE = group(
    "Elsewhere",
    ("host", list[str], "--host", "HOST", "Measure on this board, over ssh; may be repeated."),
    ("ssh_config", str, "--ssh-config", "FILE", "The ssh config to use in place of ~/.ssh/config."),
    ("detach", bool, "--detach", None, "Run in a tmux session that outlives this terminal."),
    ("stop", bool, "--stop", None, "Stop the run that this same command left going elsewhere."),
)
SLURM = group(
    "Slurm",
    ("slurm", bool, "--slurm", None, "Spread the cases over a pool of boards, as a job array."),
    ("partition", str, "--partition", "NAME", "The Slurm partition."),
    ("constraint", str, "--constraint", "FEATURES", "The features that a node must have."),
    ("time_limit", str, "--time-limit", "TIME", "Slurm's limit for each case, such as 30 or 2:00:00."),
)
# fmt: on

_PLACEMENT = ("partition", "constraint", "time_limit")
_CLASHES = (("host", "slurm"), ("detach", "stop"))
_NEEDS = {"ssh_config": ("host",), "stop": ("host", "slurm"), **dict.fromkeys(_PLACEMENT, ("slurm",))}


def execute_anywhere(plan: Plan, settings: Settings, observer: Observer) -> Outcome:
    """The records end up in `plan.out` on this machine, wherever they were measured."""
    _check(settings)
    stop = bool(settings.get("stop"))
    if settings.get("detach"):
        _detach(plan, settings)
    if settings.get("host"):
        from perfkit.remote.ssh.boards import execute_on_boards

        return execute_on_boards(
            plan, settings["host"], observer, ssh_config=settings.get("ssh_config"), stop=stop
        )
    if settings.get("slurm"):
        from perfkit.remote.slurm.cluster import Placement
        from perfkit.remote.slurm.sweep import execute_on_slurm

        placement = Placement(*(settings.get(name) for name in _PLACEMENT))
        return execute_on_slurm(plan, placement, observer, stop=stop)
    return execute(plan, observer)


def _check(settings: Settings) -> None:
    given = {name for name, value in settings.items() if value is not None and value is not False}
    for first, second in _CLASHES:
        if {first, second} <= given:
            raise PerfkitError(f"{_flag(first)} and {_flag(second)} do not go together. Leave one out.")
    for name, needs in _NEEDS.items():
        if name in given and given.isdisjoint(needs):
            raise PerfkitError(
                f"{_flag(name)} needs {' or '.join(map(_flag, needs))}. Add it, or leave {_flag(name)} out."
            )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _detach(plan: Plan, settings: Settings) -> NoReturn:
    from perfkit.cli.detach import detach
    from perfkit.measure.header import Headers
    from perfkit.measure.sweeps.combinations import prepare_all

    if not settings.get("host") and not settings.get("slurm"):
        # A typo must show now, not in a log that is read in the morning.
        prepare_all(plan)
        Headers(plan)
    print(detach(plan.out))
    raise SystemExit(0)
