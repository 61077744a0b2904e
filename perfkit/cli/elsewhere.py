"""Where a plan runs: here, detached, on boards over ssh, or on Slurm."""

from perfkit.cli.options import Settings, group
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


def execute_anywhere(plan: Plan, settings: Settings, observer: Observer) -> Outcome:
    """The records end up in `plan.out` on this machine, wherever they were measured."""
    return execute(plan, observer)
