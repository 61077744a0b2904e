"""Learning by trial which events count here, and how many of them at once."""

import dataclasses
import os
import re
from collections.abc import Mapping

from perfkit.perf.binary import NoPerf, Perf, find_perf
from perfkit.perf.cpus import kinds_of_core, setting, watched_cpus
from perfkit.perf.events import CLOCK_EVENT, GENERIC_NAMES, unknown_event
from perfkit.perf.passes import plan_passes
from perfkit.perf.prober import Prober
from perfkit.record.events import is_firmware, split_name
from perfkit.record.machine import Counting, CountStatus, Event


def probe(
    events: Mapping[str, str], cpus: set[int] | None, *, multiplex: bool
) -> tuple[Perf | None, Counting]:
    """`events` maps each name to the set that it came from, if any."""
    watched = watched_cpus()
    counting = Counting(
        paranoid=setting("perf_event_paranoid"), superuser=os.geteuid() == 0, watchdog=bool(watched)
    )
    try:
        perf = find_perf()
    except NoPerf as error:
        counting = dataclasses.replace(counting, state="broken" if error.installed else "missing")
        return None, _without_perf(counting, events, str(error))
    counting = dataclasses.replace(counting, perf_version=perf.version)
    # What fits beside the watchdog fits anywhere, so the trials run where it does.
    kinds = [members & watched or members for members in kinds_of_core(cpus)]
    prober = Prober(perf, kinds, events)
    if not prober.survey.rows:
        counting = dataclasses.replace(
            counting, state="not permitted" if prober.survey.forbidden else "broken"
        )
        return None, _without_perf(counting, events, f"perf stat failed: {prober.survey.complaint}")
    probed = _probe_each(prober, events)
    passes = _plan(prober, probed, multiplex=multiplex)
    return perf, dataclasses.replace(
        counting,
        events=tuple(probed.values()),
        passes=passes,
        at_once=prober.at_once,
        at_limit=prober.at_limit,
        kinds_of_core=len(kinds),
    )


def _probe_each(prober: Prober, events: Mapping[str, str]) -> dict[str, Event]:
    probed: dict[str, Event] = {}
    for name, from_set in events.items():
        event = None if name == from_set else prober.alone(name)
        if event is not None:
            probed |= _with_stand_in(prober, event)
        elif from_set:
            siblings = [other for other, source in events.items() if source == from_set]
            if name == siblings[-1] and not probed.keys() & set(siblings):
                probed[from_set] = Event(
                    from_set, "not supported", reason="no such event is known for this core"
                )
        else:
            probed[name] = Event(name, "not supported")
    return probed


def _with_stand_in(prober: Prober, event: Event) -> dict[str, Event]:
    """A core that refuses `cycles:u` is asked for `cycles`, which is kept under its own name."""
    plain = event.name.removesuffix(":u")
    if event.status == "not supported" and plain != event.name and not prober.user_only:
        unfiltered = prober.alone(plain)
        if unfiltered and unfiltered.status == "counted":
            reason = "this core refuses `:u`, so the plain event is counted, with the kernel"
            return {event.name: dataclasses.replace(event, reason=reason), plain: unfiltered}
    return {event.name: event}


def _plan(prober: Prober, probed: dict[str, Event], *, multiplex: bool) -> tuple[tuple[str, ...], ...]:
    """Adds `instructions` to `probed` where several passes need it as their check."""
    live = [event for event in probed.values() if event.status == "counted" and event.printed]
    everywhere = [event.name for event in live if not event.hardware]
    hardware = [event.name for event in live if event.hardware]
    for name in prober.namesakes(hardware) if multiplex else ():
        reason = "perf prints it as it prints another of the events; leave out --multiplex"
        probed[name] = Event(name, "not counted", reason=reason)
        hardware.remove(name)
    passes = [hardware]
    if not prober.fits(hardware) and not multiplex:
        anchor = next((name for name in hardware if split_name(name).base == "instructions"), None)
        rider = None if anchor else prober.alone("instructions")
        if rider and rider.status == "counted":
            anchor, probed[rider.name] = rider.name, rider
        passes = plan_passes(hardware, prober.fits, anchor)
    return tuple((*members, *everywhere) for members in passes)


def _without_perf(counting: Counting, events: Mapping[str, str], problem: str) -> Counting:
    if not counting.perf_version:
        _refuse_typos(events)
    status: CountStatus = "not permitted" if counting.state == "not permitted" else "not counted"
    probed = tuple(Event(name) if name == CLOCK_EVENT else Event(name, status) for name in events)
    return dataclasses.replace(counting, problem=problem, events=probed, passes=((),))


def _refuse_typos(events: Mapping[str, str]) -> None:
    """Without perf, only the generic names can be checked. Vendors' have a dot, a slash or a colon."""
    for name, from_set in events.items():
        base = split_name(name).base
        known = from_set or base in GENERIC_NAMES or is_firmware(name)
        if not (known or re.search(r"[./:]|^r[0-9a-f]+$", base)):
            raise unknown_event(name)
