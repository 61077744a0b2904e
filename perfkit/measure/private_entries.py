"""Scrubbing a journal's entries before they are written, while the run's secrets are still known."""

from typing import Any, cast

from perfkit.measure.entries import Entry
from perfkit.record.machine import Software
from perfkit.record.run import Failure, Process, Record
from perfkit.record.scrub import Scrubber


def scrubbed(entry: Entry, scrubber: Scrubber) -> Entry:
    """Each kind with outside text is scrubbed as the part of the record that it will become."""
    fields: dict[str, Any] = dict(entry)
    match entry["kind"]:
        case "exit":
            fields = scrubber.part(Process, fields)
        case "failure":
            fields = scrubber.part(Failure, fields)
        case "extra_end":
            fields = scrubber.extra(fields["name"], fields)
        case "warning":
            [fields["message"]] = scrubber.part(Record, {"warnings": [fields["message"]]})["warnings"]
        case "torch":
            fields["build"] = scrubber.part(Software, {"torch": fields["build"]})["torch"]
    return cast(Entry, fields)
