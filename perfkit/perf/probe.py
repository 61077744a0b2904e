"""Learning by trial which events count here, and how many of them at once."""

import contextlib
import dataclasses
import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from perfkit._vendor.perf_stat_parser import Row
from perfkit.errors import PerfkitError, nearest
from perfkit.perf.binary import NoPerf, Perf, find_perf
from perfkit.perf.counts import FULL_PCT, count_of
from perfkit.perf.cpus import parse_cpus
from perfkit.perf.events import CLOCK_EVENT, GENERIC_NAMES, SETS, SOFTWARE_CONFIGS, is_firmware, is_software
from perfkit.perf.passes import plan_passes
from perfkit.perf.trial import Trial, run_trial
from perfkit.record.events import split_name
from perfkit.record.machine import Counting, CountStatus, Event

_KERNEL_ONLY = ("context-switches", "cpu-migrations")  # with `:u` they read a false 0
_OF_CHILDREN_ONLY = ("user_time", "system_time")
_SURELY_NOT_ZERO = 20
_PMUS = "/sys/bus/event_source/devices"


def probe(
    events: Mapping[str, str], cpus: set[int] | None, *, multiplex: bool
) -> tuple[Perf | None, Counting]:
    """`events` maps each name to the set that it came from, if any."""
    counting = Counting(paranoid=_paranoid(), superuser=os.geteuid() == 0)
    try:
        perf = find_perf()
    except NoPerf as error:
        _refuse_typos(events)
        counting = dataclasses.replace(counting, state="broken" if error.installed else "missing")
        return None, _without_perf(counting, events, str(error))
    counting = dataclasses.replace(counting, perf_version=perf.version)
    prober = _Prober(perf, cpus)
    survey = prober.survey(events)
    if not survey.rows:
        state = dataclasses.replace(counting, state="not permitted" if survey.forbidden else "broken")
        return None, _without_perf(state, events, f"perf stat failed: {survey.complaint}")
    probed = prober.probe_each(events, survey)
    passes = prober.plan(probed, multiplex=multiplex)
    return perf, dataclasses.replace(
        counting,
        events=tuple(probed.values()),
        passes=passes,
        at_once=prober.at_once,
        at_limit=prober.at_limit,
        kinds_of_core=len(prober.kinds),
    )


class _Prober:
    def __init__(self, perf: Perf, cpus: set[int] | None) -> None:
        self._perf = perf
        self._alone: dict[str, float] = {}
        self._user_only = False
        self.kinds = _kinds_of_core(cpus)
        self.at_once = 0
        self.at_limit = False

    def survey(self, events: Mapping[str, str]) -> Trial:
        """All at once, which spares a slow board one perf for each event that it lacks."""
        names = [name for name in events if name not in SETS and name != CLOCK_EVENT]
        survey = run_trial(self._perf, list(dict.fromkeys(["page-faults", *names])), self.kinds[0])
        if not survey.rows:
            for name in names if survey.unknown_name else ():
                if not events[name] and name not in GENERIC_NAMES:
                    self._refuse_unknown(name, run_trial(self._perf, [name], None))
            survey = run_trial(self._perf, ["page-faults"], self.kinds[0])
        self._user_only = bool(survey.rows) and split_name(survey.rows[0].event).privilege == "user"
        return survey

    def probe_each(self, events: Mapping[str, str], survey: Trial) -> dict[str, Event]:
        probed: dict[str, Event] = {}
        for name, from_set in events.items():
            event = self._probe(name, survey)
            if event is not None:
                probed[name] = event
            elif from_set:
                siblings = [other for other, source in events.items() if source == from_set]
                if name == siblings[-1] and not probed.keys() & set(siblings):
                    probed[from_set] = _empty_set(from_set)
            else:
                probed[name] = Event(name, "not supported")
            plain = name.removesuffix(":u")
            if event and event.status == "not supported" and plain != name and not self._user_only:
                unfiltered = self._probe(plain, survey)
                if unfiltered and unfiltered.status == "counted":
                    reason = f"this core cannot leave the kernel out, so {plain} was counted with it"
                    probed |= {name: dataclasses.replace(event, reason=reason), plain: unfiltered}
        return probed

    def plan(self, probed: dict[str, Event], *, multiplex: bool) -> tuple[tuple[str, ...], ...]:
        """Adds `instructions` to `probed` where several passes need it as their check."""
        live = [event for event in probed.values() if event.status == "counted" and event.printed]
        everywhere = [event.name for event in live if not event.hardware]
        hardware = [event.name for event in live if event.hardware]
        tried: dict[frozenset[str], bool] = {}

        def fits(names: Sequence[str]) -> bool:
            if frozenset(names) not in tried:
                tried[frozenset(names)] = self._fits([probed[name] for name in names])
            return tried[frozenset(names)]

        passes = [hardware]
        if not fits(hardware) and not multiplex:
            anchor = next((name for name in hardware if split_name(name).base == "instructions"), None)
            rider = None if anchor else self._probe("instructions", Trial((), ""))
            if rider and rider.status == "counted":
                anchor, probed[rider.name] = rider.name, rider
            passes = plan_passes(hardware, fits, anchor)
        return tuple((*members, *everywhere) for members in passes)

    def _fits(self, events: Sequence[Event]) -> bool:
        fit = True
        for cpus in self.kinds if len(events) > 1 else ():
            rows = run_trial(self._perf, [event.name for event in events], cpus).rows
            for event in events:
                count = count_of(event, rows)
                if count.value is None and len(event.printed) < len(self.kinds):
                    continue  # it belongs to another kind of core
                # Some firmware gives a silent 0 to the second of two events that need one counter.
                silent = count.value == 0 and self._alone.get(event.name, 0) >= _SURELY_NOT_ZERO
                fit = fit and not silent and (count.running_pct or 0) >= FULL_PCT
        self.at_once = max(self.at_once, len(events) if fit else 1)
        self.at_limit |= not fit
        return fit

    def _probe(self, name: str, survey: Trial) -> Event | None:
        """None when perf does not know the name."""
        base = split_name(name).base
        if name in SETS:
            return _empty_set(name)
        if base == CLOCK_EVENT:
            return Event(name)
        if base in _OF_CHILDREN_ONLY:
            return Event(name, "not supported", reason="perf has it only for its own child; use task-clock")
        rows = [row for row in survey.rows if row.event in (name, f"{name}:u")][:1]
        if rows and is_software(name):
            return _software(name, rows[0])
        if rows and rows[0].status == "not supported":
            return self._dead(name, "not supported")
        for cpus in self.kinds:
            trial = run_trial(self._perf, [name], cpus, verbose=True)
            if trial.unknown_name:
                return self._dead(name, "not supported") if name in GENERIC_NAMES else None
            if trial.rows and is_software(name):
                return _software(name, trial.rows[0])
            if counted := [row for row in trial.rows if row.value is not None]:
                self._alone[name] = counted[0].value or 0
                encodings = trial.encodings()
                in_kernel = any(encoding.get("type") in (1, 2) for encoding in encodings)
                return Event(
                    name,
                    privilege=split_name(counted[0].event).privilege,
                    hardware=not (in_kernel or is_firmware(name)),
                    printed=tuple(dict.fromkeys(row.event for row in trial.rows)),
                    encodings=encodings,
                )
        if any(row.status == "not counted" for row in trial.rows):
            return Event(name, "not counted", reason="the kernel accepts it but gives it no counter")
        return self._dead(name, "not permitted" if trial.forbidden else "not supported")

    def _dead(self, name: str, status: CountStatus) -> Event:
        always_there = split_name(name).base in ("cycles", "instructions") or is_firmware(name)
        has_riscv_pmu = os.uname().machine == "riscv64" and os.path.exists(f"{_PMUS}/cpu")
        if self._user_only and always_there and has_riscv_pmu:
            return Event(name, "not permitted", reason="this core cannot count user code alone")
        return Event(name, status)

    @staticmethod
    def _refuse_unknown(name: str, trial: Trial) -> None:
        if trial.unknown_name and not re.search("permission", trial.said, re.IGNORECASE):
            raise _unknown_event(name)


def _software(name: str, row: Row) -> Event:
    base, _, privilege = split_name(row.event)
    if row.status == "not supported":
        return Event(name, "not supported")
    if privilege == "user" and base in _KERNEL_ONLY:
        return Event(name, "not permitted", reason="it happens in the kernel, which was left out")
    encoding = {"type": 1, "config": SOFTWARE_CONFIGS[base], "exclude_kernel": int(privilege == "user")}
    # The clocks run in the kernel too, whatever the modifier.
    privilege = "user+kernel" if base.endswith("-clock") else privilege
    return Event(name, privilege=privilege, printed=(row.event,), encodings=(encoding,))


def _empty_set(name: str) -> Event:
    return Event(name, "not supported", reason=f"no {name} event is known for this core")


def _without_perf(counting: Counting, events: Mapping[str, str], problem: str) -> Counting:
    status: CountStatus = "not permitted" if counting.state == "not permitted" else "not counted"
    probed = tuple(Event(name) if name == CLOCK_EVENT else Event(name, status) for name in events)
    return dataclasses.replace(counting, problem=problem, events=probed, passes=((),))


def _refuse_typos(events: Mapping[str, str]) -> None:
    """Without perf, only the generic names can be checked. Vendors' have a dot, a slash or a colon."""
    for name, from_set in events.items():
        base = split_name(name).base
        if not (from_set or base in GENERIC_NAMES or re.search(r"[./:]|^r[0-9a-f]+$", base)):
            raise _unknown_event(name)


def _unknown_event(name: str) -> PerfkitError:
    return PerfkitError(
        f"There is no event called {name}.{nearest(name, [*GENERIC_NAMES, *SETS])} "
        f"`perf list` shows this machine's events; the sets are {', '.join(SETS)}."
    )


def _kinds_of_core(cpus: set[int] | None) -> list[set[int] | None]:
    """On a hybrid or big.LITTLE machine each kind of core has a PMU, and counters, of its own."""
    usable = cpus or os.sched_getaffinity(0)
    kinds: list[set[int] | None] = []
    for path in sorted(glob.glob(f"{_PMUS}/*/cpus")):
        with contextlib.suppress(OSError, PerfkitError):
            if members := parse_cpus(Path(path).read_text()) & usable:
                kinds.append(members)
    return kinds if len(kinds) > 1 else [cpus]


def _paranoid() -> int | None:
    try:
        return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    except (OSError, ValueError):
        return None
