"""Figures that a command prints about itself, in TorchBench's or PyTorchObserver's form."""

import json
import math
import re

from perfkit.record.run import Reported

MOST_REPORTED = 1000

_TORCHBENCH = re.compile(
    r"(CPU Wall Time per batch|CPU Total Wall Time|CPU Wall Time|GPU Time per batch|GPU Time"
    r"|Time to first batch|CPU Peak Memory|GPU(?: \d+)? Peak Memory):\s+"
    r"(\d{1,20}(?:\.\d{1,20})?) (milliseconds|ms|GB)\b"
)
_OBSERVER = "PyTorchObserver "


def reported_in(line: str) -> Reported | None:
    if match := _TORCHBENCH.search(line):
        return Reported("TorchBench", match[1], float(match[2]), "GB" if match[3] == "GB" else "ms")
    _, found, rest = line.partition(_OBSERVER)
    if not found:
        return None
    try:
        fields, _ = json.JSONDecoder().raw_decode(rest.strip())
        value = float(fields["value"])
        metric, unit, subject = (str(fields.get(key, ""))[:200] for key in ("metric", "unit", "type"))
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError):
        return None
    sound = math.isfinite(value) and abs(value) < 1e99
    return Reported("PyTorchObserver", metric, value, unit, subject) if sound else None
