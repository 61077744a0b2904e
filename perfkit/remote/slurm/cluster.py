"""Slurm's own commands. The queueing and requeueing are all Slurm's."""

import os
import re
from dataclasses import dataclass

from perfkit import programs
from perfkit.errors import PerfkitError

MOST_TASKS = 1000  # within the default MaxArraySize
_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "BOOT_FAIL", "DEADLINE"),
)
# Defaults from the user's profile that would hide tasks from squeue and scancel, or make sbatch wait.
_UNWANTED = re.compile(r"SQUEUE_\w+|SCANCEL_\w+|SBATCH_WAIT")


class SlurmTimeout(PerfkitError):
    """The controller did not answer in time, so it may have done what was asked after all."""


@dataclass(frozen=True)
class Placement:
    partition: str | None = None
    constraint: str | None = None
    time_limit: str | None = None


@dataclass(frozen=True)
class Task:
    """One element of a job array."""

    name: str
    job: str
    index: int
    state: str
    node: str
    reason: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


def submit(name: str, script: str, count: int, placement: Placement) -> str:
    """Returns the job's number."""
    asked = {
        "partition": placement.partition,
        "constraint": placement.constraint,
        "time": placement.time_limit,
    }
    words = [
        *("sbatch", "--parsable", f"--job-name={name}", f"--array=0-{count - 1}", "--output=/dev/null"),
        *("--nodes=1", "--ntasks=1", "--exclusive", "--mem=0", "--requeue"),
        *(f"--{flag}={value}" for flag, value in asked.items() if value is not None),
    ]
    advice = "Check --partition, --constraint and --time-limit against `sinfo`."
    return _ask(words, "rejected the job", advice, script).strip().partition(";")[0]


def tasks() -> list[Task]:
    """This user's tasks, with those that ended in the last few minutes."""
    words = ["squeue", "--noheader", "--array", "--all", "--states=all", f"--user={os.getuid()}"]
    shown = _ask([*words, "--format=%j|%F|%K|%T|%N|%r"], "does not answer", "Check `sinfo`.")
    rows = re.findall(r"(?m)^([\w-]+)\|(\d+)\|(\d+)\|(\w+)\|([^|\n]*)\|(.*)$", shown)
    return [Task(name, job, int(index), *rest) for name, job, index, *rest in rows]


def cancel(chosen: list[Task]) -> None:
    _ask(["scancel", *(f"{task.job}_{task.index}" for task in chosen)], "did not cancel", "Try scancel.")


def _ask(words: list[str], failure: str, advice: str, stdin: str = "") -> str:
    here = os.uname().nodename
    try:
        done = programs.run(
            words,
            input=os.fsencode(stdin),
            env={name: value for name, value in os.environ.items() if not _UNWANTED.fullmatch(name)},
            start_new_session=True,  # Ctrl-C must not leave it unknown whether a job was submitted
        )
    except OSError:
        raise PerfkitError(
            f"--slurm needs {words[0]}, which was not found on {here}. Run this on the cluster's login node."
        ) from None
    if done.returncode:
        said = [re.sub(r"^\w+: (error|fatal): ", "", line) for line in os.fsdecode(done.stderr).splitlines()]
        error = SlurmTimeout if b"timed out" in done.stderr else PerfkitError
        raise error(f"Slurm on {here} {failure}: {'; '.join(filter(None, said)).rstrip('.')}. {advice}")
    return done.stdout.decode(errors="replace")
