"""Counts that perf began, and that other counters carried on."""

import dataclasses
from collections.abc import Sequence

from perfkit.record.run import Count


def continued(counts: Sequence[Count], later: Sequence[Count]) -> tuple[Count, ...]:
    rest = {count.event: count for count in later}
    return tuple(_joined(count, rest[count.event]) if count.event in rest else count for count in counts)


def _joined(first: Count, second: Count) -> Count:
    if first.value is None or second.value is None:
        return Count(first.event, status="not counted")  # one part would pass for the whole
    running_pct = min(first.running_pct or 100.0, second.running_pct or 100.0)
    return dataclasses.replace(first, value=first.value + second.value, running_pct=running_pct)
