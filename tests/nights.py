"""Nightly records made by hand, each from a new folder and a new environment, as in CI."""

import datetime
import random
from dataclasses import replace

from records import make_record

from perfkit.record.case import Method
from perfkit.record.machine import Machine, Software, Surroundings
from perfkit.record.run import Failure, Process
from perfkit.record.storage import save_record

BOARD = Machine(host="bench 0000", model="bench", cpus=4, usable_cpus=4, kernel="6.1", governor="performance")


def night(number, seconds, workload="model", *, case=None, **fields):
    """`seconds` may be a list, for several processes, or None for a night that failed."""
    day = datetime.date(2026, 1, 1) + datetime.timedelta(number)
    defaults = {
        "started": f"{day}T02:00:00.000+00:00",
        "method": Method(revision=f"n{number}"),
        "machine": BOARD,
        "software": Software(
            torch_stamp=f"t{number}", surroundings=Surroundings("d", f"/ci/{number}", {}, f"c{number}")
        ),
    }
    latencies = seconds if isinstance(seconds, list) else [seconds or 1]
    case = {"python": f"/ci/{number}/bin/python", **(case or {})}
    record = make_record(workload, latencies=latencies, case=case, **defaults | fields)
    if seconds is None:
        return replace(record, status="failed", processes=(Process(failure=Failure("exit", "It broke.")),))
    return record


def nights(levels, workload="model", *, first=1, noise=0.01, **fields):
    rng = random.Random(f"{workload}{first}")
    return [
        night(number, level and level * rng.gauss(1, noise), workload, **fields)
        for number, level in enumerate(levels, first)
    ]


def saved(records, folder):
    folder.mkdir(exist_ok=True)
    for record in records:
        save_record(record, folder)
    return folder
