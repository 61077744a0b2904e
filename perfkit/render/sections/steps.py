"""Step times as they ran, and an imported file's counts over time."""

from collections.abc import Iterator

from perfkit.analysis.metrics import metrics_of
from perfkit.analysis.steps import block_calls
from perfkit.analysis.units import counted, duration, percent
from perfkit.record.run import Process, Record
from perfkit.render.document import Chart, Line, Paragraph, Section

ORDER = 40
_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))


def sections(record: Record) -> Iterator[Section]:
    metrics = metrics_of(record)
    if metrics.steps and metrics.latency_s:
        unit, size = next((pair for pair in _TIME_UNITS if metrics.latency_s >= pair[1]), _TIME_UNITS[-1])
        if len(record.processes) == 1:
            lines = [
                Line(name, _points(record.processes[0], name, size), "dots") for name in ("steady", "warmup")
            ]
        else:
            lines = [
                Line(f"process {number}", _points(process, "steady", size), "dots")
                for number, process in enumerate(record.processes[:8])
            ]
        text = f"{counted(metrics.steps, 'steady step')} in {counted(len(record.processes), 'process')}"
        text += f", with a median of {duration(metrics.latency_s)}."
        if metrics.spread is not None:
            text += f" The spread is the range of the middle half: {percent(metrics.spread)} of the median."
        if any(
            phase.calls > 1
            for process in record.processes
            for phase in process.phases
            if phase.name == "steady"
        ):
            text += (
                " Steps were timed in blocks, so each point is a mean, and p90 and spread are the blocks'."
            )
        yield Section("Step times", [Paragraph(text, "muted"), Chart("", "step", unit, lines)], brief=False)
    charts = [
        Chart(
            series.event,
            "seconds",
            f"{series.unit} per second".strip(),
            [
                Line(
                    "",
                    [(x, y) for x, y in zip(series.time_s, series.per_second, strict=False) if y is not None],
                    "both",
                )
            ],
        )
        for series in record.series
    ]
    if charts:
        yield Section("Counts over time", charts, brief=False)


def _points(process: Process, name: str, unit_s: float) -> list[tuple[float, float]]:
    points, done = [], 0
    for phase in process.phases:
        for calls, seconds in zip(block_calls(phase), phase.timings, strict=True):
            done += calls
            if phase.name == name:
                points.append((float(done), seconds / unit_s))
    return points
