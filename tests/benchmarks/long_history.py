"""How `perfkit history` grows from 36 nights of 20 cases to 365.

    python tests/benchmarks/long_history.py [--keep DIR]

A real profile is copied for each case and night. Its steps get 2% of noise between nights, and every case
changes by 15% each 25 nights, so that the report has changes to explain.
"""

import argparse
import dataclasses
import datetime
import random
import resource
import sys
import tempfile
from pathlib import Path

from many_runs import perfkit

from perfkit.record.reading import read_record
from perfkit.record.run import Record
from perfkit.record.storage import save_record

REAL = Path(__file__).parents[1] / "released" / "1" / "profile.json"
CASES, MOST_RATIO, MOST_BYTES = 20, 12, 5_000_000


def slowed(real: Record, factor: float) -> Record:
    [process] = real.processes
    phases = tuple(
        dataclasses.replace(phase, timings=tuple(seconds * factor for seconds in phase.timings))
        for phase in process.phases
    )
    return dataclasses.replace(real, processes=(dataclasses.replace(process, phases=phases),))


def fill(folder: Path, nights: int) -> None:
    folder.mkdir(parents=True)
    draw, real = random.Random(1), read_record(REAL)
    for night in range(nights):
        day = datetime.date(2026, 1, 1) + datetime.timedelta(night)
        for case in range(CASES):
            copy = dataclasses.replace(
                slowed(real, draw.gauss(1, 0.02) * 1.15 ** ((night + case) // 25 % 2)),
                run=f"run-{night}-{case}",
                started=f"{day}T02:00:{case:02}.000+00:00",
                case=dataclasses.replace(real.case, workload=f"model_{case}"),
                method=dataclasses.replace(real.method, revision=str(day)),
            )
            save_record(copy, folder)


def cpu_seconds() -> float:
    """A busy machine disturbs these least."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(top: Path) -> bool:
    seconds = {}
    for nights in (36, 365):
        fill(top / f"nights-{nights}", nights)
        before = cpu_seconds()
        page = perfkit("history", top / f"nights-{nights}", "--format", "html")
        seconds[nights] = cpu_seconds() - before
        (top / f"nights-{nights}.html").write_bytes(page)
        print(f"{nights:3} nights: {seconds[nights]:5.1f} s of CPU, {len(page) / 1e6:.2f} MB")
    ratio = seconds[365] / seconds[36]
    print(f"ratio {ratio:.1f} (at most {MOST_RATIO})")
    return ratio <= MOST_RATIO and len(page) < MOST_BYTES and page.count(b"<svg") == CASES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs and the pages")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main((parser.parse_args().keep or Path(scratch)).resolve()) else 1)
