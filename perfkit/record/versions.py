"""The record's JSON form, and the versions of it that this release opens."""

import dataclasses
import json
import re
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.record.codec import Mismatch, decode, encode
from perfkit.record.run import Record

FORMAT = "perfkit-record"
FORMAT_VERSION = 1


def to_data(record: Record) -> dict[str, Any]:
    return {"format": FORMAT, "format_version": FORMAT_VERSION, **encode(record)}


def to_json(record: Record) -> str:
    return json.dumps(to_data(record), separators=(",", ":"), allow_nan=False)


def from_data(data: Any, source: str) -> Record:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise PerfkitError(f"{source} is not a perfkit record. Give a file that `perfkit stat` wrote.")
    version = data.get("format_version")
    if type(version) is not int or version < 1:
        raise damaged(source, "it has no format version")
    if version > FORMAT_VERSION:
        raise PerfkitError(
            f"{source} was written by a newer perfkit, in format version {version}; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade perfkit to open it."
        )
    try:
        return _with_codes(decode(Record, data))
    except Mismatch as error:
        raise damaged(source, str(error)) from None


def _with_codes(record: Record) -> Record:
    """0.1.0 told how an extra ended only in its message. Its wording is fixed for good."""
    extras = dict(record.extras)
    for name, extra in extras.items():
        if killed := re.match(r"The workload was killed by (SIG\w+)", extra.error):
            extras[name] = dataclasses.replace(extra, signal=killed[1])
        elif extra.error.startswith("Not run, as the "):
            extras[name] = dataclasses.replace(extra, skipped=True)
    return dataclasses.replace(record, extras=extras)


def damaged(source: str, detail: str) -> PerfkitError:
    return PerfkitError(
        f"{source} is a damaged record ({detail}). Copy it again, or use its twin: "
        "a run's .json and .html files hold the same record."
    )
