"""A page cache that was not in the state that a load asked for."""

from collections.abc import Iterable

from perfkit.analysis.findings import Finding
from perfkit.analysis.units import percent
from perfkit.record.run import Record

_STRAY_SHARE = 0.1


def find(record: Record) -> Iterable[Finding]:
    figures = [process.figures for process in record.processes if "file_bytes" in process.figures]
    if record.case.kind != "load" or not figures:
        return
    shares = [each["cached_share"] for each in figures if "cached_share" in each]
    advice = "Put the file on a disk, not in tmpfs, and close any program that has it mapped."
    if record.case.options.get("cache") != "cold":
        if shares and min(shares) < 1 - _STRAY_SHARE:
            seen = (
                f"These loads are not warm: only {percent(min(shares))} of the file stayed in the page cache."
            )
            yield Finding("cache-not-warm", "warning", seen, "Free some memory, or use a local disk.")
    elif shares:
        if max(shares) > _STRAY_SHARE:
            seen = f"These loads are not cold: {percent(max(shares))} of the file stayed in the page cache."
            yield Finding("cache-not-cold", "warning", seen, advice)
    elif any(each.get("later_load_read_bytes", 0) < each["file_bytes"] / 2 for each in figures):
        seen = "These loads may not be cold: they read less than half of the file from a disk."
        yield Finding("cache-not-cold", "warning", seen, advice)
