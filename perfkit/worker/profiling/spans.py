"""When each operator and module ran, for the supervisor to join with perf's samples."""

from __future__ import annotations

from typing import Any

from .tally import calls_in

_LONGEST_MODULE = 120


class Spans:
    def __init__(self) -> None:
        self.places: dict[tuple[str, str], int] = {}  # a number for each module and operator
        self.spans: list[tuple[int, int, int]] = []
        self.events = 0

    def add(self, result: Any, began_ns: int, ended_ns: int) -> None:
        """The two times are those of the steps, on the clock that perf uses."""
        roots = sorted(result.experimental_event_tree(), key=lambda root: root.start_time_ns)
        slack_ns = 10**6 + (ended_ns - began_ns) // 100
        if roots and not began_ns - slack_ns <= roots[0].start_time_ns <= ended_ns + slack_ns:
            raise RuntimeError("torch's profiler does not keep time by the system's clock")
        self.events += len(result.events())
        for node, (stage, module), operator, _, _ in calls_in(roots):
            kind, _, path = module.partition(" ")
            name = (path or kind or ("" if stage == "forward" else f"({stage})"))[:_LONGEST_MODULE]
            place, start_ns = self.places.setdefault((name, operator), len(self.places)), node.start_time_ns
            self.spans.append((start_ns, start_ns + node.duration_time_ns, place))

    def as_json(self) -> dict[str, Any]:
        return {"places": list(self.places), "spans": sorted(self.spans, key=lambda span: span[0])}
