"""A perf for PMUs that cannot be had: hybrid ones, one with a watchdog, an old RISC-V kernel's.

It answers `perf stat -x ';' ... -- true` as the dict in FAKE_PMU says:
    kinds     {pmu: {"cpus": [...], "counters": N}}; with several, it prints perf's hybrid names
    watchdog  the CPUs on which one counter is taken
    dead      events that are accepted, never run, and starve those after them
    only_on   {event: the one kind of core that has it}
    nameless  true: as in perf 6.12, a cache event is printed without its modifier
"""

import os
import sys

SOFTWARE = ("page-faults", "task-clock", "context-switches", "cpu-migrations")
FIXED = ("cycles", "instructions")


def attr(config, workload=True):
    flags = "  inherit 1\n  enable_on_exec 1\n" if workload else ""
    opened = "sys_perf_event_open: pid 1  cpu -1  group_fd -1  flags 0x8 = 3"
    print(f"perf_event_attr:\n  config  {config:#x}\n{flags}-----\n{opened}", file=sys.stderr)


def main(words):
    if words == ["--version"]:
        print("perf version 6.8.0")
        return
    # Importing json would double the time of each of the many runs.
    pmu, cpu = eval(os.environ["FAKE_PMU"]), max(os.sched_getaffinity(0))
    kinds = pmu["kinds"]
    here = next(name for name, kind in kinds.items() if cpu in kind["cpus"])
    free, starved = kinds[here]["counters"] - (cpu in pmu.get("watchdog", ())), False
    if "-vv" in words:
        attr(0xBAD, workload=False)
    for event in (words[i + 1] for i, word in enumerate(words) if word == "-e"):
        if event in SOFTWARE:
            print(f"5;;{event};1000;100.00;;")
            continue
        own_kind, _, base = event.strip("/").rpartition("/")
        for number, kind in enumerate(kinds):
            if own_kind not in ("", kind) or pmu.get("only_on", {}).get(base, kind) != kind:
                continue
            if kind == here:
                free -= base not in FIXED
                starved = starved or base in pmu.get("dead", ()) or free < 0
            name = f"{kind}/{base}/" if len(kinds) > 1 else event
            name = name.partition(":")[0] if pmu.get("nameless") and "TLB" in name else name
            runs = kind == here and not starved
            print(f"900;;{name};1000;100.00;;" if runs else f"<not counted>;;{name};0;0.00;;")
            if "-vv" in words:
                attr(number + 1)


main(sys.argv[1:])
