"""Which records are evidence about the same thing, and the words that tell the others apart."""

import dataclasses
import functools
import os
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from perfkit.analysis.disturbances import disturbances_of
from perfkit.analysis.metrics import median, step_seconds
from perfkit.analysis.units import counted
from perfkit.record.case import THREAD_VARIABLES, Case
from perfkit.record.run import Record, RunStatus

Traits = dict[str, str]  # one that is not set is absent

DIGEST, TORCH_BUILD = "workload digest", "torch build"
UNTIMED = ("check", "export", "doctor", "untimed")
_CASE_TRAITS = tuple(
    field.name
    for field in dataclasses.fields(Case)
    if field.name not in ("command", "env", "options", "trust_pickle")
)
_SPEAK_FOR_THEMSELVES = ("host", "workload", "test", "device", "dtype", "mode", "python", "machine")


@dataclass(frozen=True)
class Pool:
    """The runs of one case, with one workload and one torch build, on one machine."""

    records: tuple[Record, ...]  # oldest first
    asked: Traits  # the case and the host
    found: Traits  # what else must agree

    @functools.cached_property
    def traits(self) -> Traits:
        return self.asked | self.found

    @functools.cached_property
    def measured(self) -> tuple[Record, ...]:
        """A run that failed is no evidence of speed. One that was interrupted keeps its whole processes."""
        usable = (record for record in self.records if record.status in ("ok", "interrupted"))
        return tuple(record for record in usable if _latencies_s(record))

    @functools.cached_property
    def latencies_s(self) -> tuple[float, ...]:
        return tuple(seconds for record in self.measured for seconds in _latencies_s(record))

    @functools.cached_property
    def doubts(self) -> list[str]:
        return [] if self.kind in UNTIMED else disturbances_of(self.measured)

    @property
    def latency_s(self) -> float | None:
        return statistics.median(self.latencies_s) if self.latencies_s else None

    @property
    def record(self) -> Record:
        """The newest run that has figures, or else the newest."""
        return (self.measured or self.records)[-1]

    @property
    def kind(self) -> str:
        """Of workload; or one of UNTIMED, for runs that timed no steps."""
        return self.asked["kind"]

    @property
    def status(self) -> RunStatus:
        return "ok" if any(record.status == "ok" for record in self.measured) else self.record.status


def pools_of(records: Iterable[Record]) -> list[Pool]:
    """In the order in which they were first measured, which for a sweep is the plan's."""
    groups: dict[object, tuple[Traits, Traits, list[Record]]] = {}
    ordered = sorted(each_once(records), key=lambda record: record.started)
    batches = {(r.key, r.built.digest): r.case.batch_size for r in ordered if r.key and r.status == "ok"}
    for record in ordered:
        asked, found = _asked(record), _found(record)
        # A workload may choose its batch as it is built, so a run that died before that has only a default.
        if record.status != "ok" and (batch_size := batches.get((record.key, record.built.digest))):
            asked["batch_size"] = str(batch_size)
        key = (frozenset(asked.items()), frozenset(found.items()))
        groups.setdefault(key, (asked, found, []))[2].append(record)
    return [Pool(tuple(members), asked, found) for asked, found, members in groups.values()]


def unknown_machines_apart(pools: Iterable[Pool]) -> list[Pool]:
    """perf's own output names no machine, so two imports of one command may come from two boards."""
    parted = []
    for pool in pools:
        if pool.kind != "import" or "host" in pool.asked or len(pool.records) == 1:
            parted.append(pool)
            continue
        for number, record in enumerate(pool.records, 1):
            name = f"{record.case.workload} #{number} {record.started[:19].replace('T', ' ')}".strip()
            parted.append(Pool((record,), pool.asked | {"workload": name}, pool.found))
    return parted


def each_once(records: Iterable[Record]) -> list[Record]:
    """A sweep's run may be met twice: unfinished in an early report, and whole later."""
    fullest: dict[str, Record] = {}
    for record in records:
        known = fullest.setdefault(record.run, record)
        if _fullness(record) > _fullness(known):
            fullest[record.run] = record
    return list(fullest.values())


def newest(pools: Sequence[Pool], whatever: Collection[str]) -> tuple[list[Pool], list[Pool]]:
    """Of pools that differ only in the traits `whatever`, the one measured last; and those it replaces."""
    groups = defaultdict(list)
    for pool in pools:
        groups[frozenset(item for item in pool.traits.items() if item[0] not in whatever)].append(pool)
    ordered = [sorted(group, key=lambda pool: pool.records[-1].started) for group in groups.values()]
    return [group[-1] for group in ordered], [pool for group in ordered for pool in group[:-1]]


def case_traits(case: Case) -> Traits:
    values = {name: getattr(case, name) for name in _CASE_TRAITS}
    if case.kind in ("model", "load") and case.workload.startswith("./"):
        values["workload"] = os.path.normpath(case.workload)
    values |= {f"option {name}": str(value) for name, value in case.options.items()}
    traits = {
        name: "yes" if value is True else " ".join(value) if isinstance(value, tuple) else str(value)
        for name, value in values.items()
        if value
    }
    return traits | {f"${name}": value for name, value in case.env.items()}


def varying(all_traits: Sequence[Traits]) -> list[str]:
    names = dict.fromkeys(name for traits in all_traits for name in traits)
    return [name for name in names if len({traits.get(name) for traits in all_traits}) > 1]


def label(traits: Traits, names: Iterable[str]) -> str:
    """Such as `2 threads, bf16`."""
    return ", ".join(_phrase(name, traits.get(name)) for name in names)


def _phrase(name: str, value: str | None) -> str:
    words = name.removeprefix("option ").replace("_", " ")
    if name.startswith("$"):
        return f"{name[1:]} unset" if value is None else f"{name[1:]}={value}"
    if value is None:
        return f"not {words}" if name in ("channels_last", "pretrained") else f"default {words}"
    if name.endswith("threads"):
        return counted(int(value), "thread" if name == "threads" else "inter-op thread")
    if name in _SPEAK_FOR_THEMSELVES:
        return value
    return words if value == "yes" else f"{'batch' if name == 'batch_size' else words} {value}"


def _asked(record: Record) -> Traits:
    host = {"host": record.machine.host} if record.machine.host else {}
    plain_kind = record.case.kind if record.method.last_phase == "steady" else "untimed"
    kind = next((name for name in UNTIMED if name in record.method.extras), plain_kind)
    return host | case_traits(record.case) | {"kind": kind}


def _found(record: Record) -> Traits:
    machine, software, case = record.machine, record.software, record.case
    values = {
        "machine": " ".join(dict.fromkeys(filter(None, (machine.model, machine.cpu, machine.arch)))),
        TORCH_BUILD: software.torch_stamp or (software.torch.version if software.torch else ""),
        DIGEST: record.built.digest,
        "governor": machine.governor,
        "kernel": machine.kernel,
        "usable CPUs": str(machine.usable_cpus or ""),
        "Python": software.python,
    }
    inherited = {
        f"${name}": value
        for name, value in software.environment.items()
        if name not in case.env and not (case.threads and name in THREAD_VARIABLES)
    }
    return {name: value for name, value in values.items() if value} | inherited


def _latencies_s(record: Record) -> list[float]:
    medians = (median(step_seconds(process)) for process in record.processes if not process.failure)
    return [seconds for seconds in medians if seconds is not None and seconds > 0]


def _fullness(record: Record) -> tuple[bool, int]:
    return record.status != "interrupted", len(record.processes)
