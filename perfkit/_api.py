"""The functions of the Python API."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from perfkit.analysis.frames import Runs, frame_of, require_pandas
from perfkit.errors import PerfkitError
from perfkit.inputs import PathLike, load_records, parse_perf, read_text
from perfkit.measure.execute import execute
from perfkit.measure.progress import Observer
from perfkit.measure.settings import canonical
from perfkit.measure.stat_plan import stat_plan
from perfkit.record.run import Record
from perfkit.reports import DEFAULT_OUT, read_record, write_run_report

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Runs", "compare", "load", "read_perf_stat", "stat"]

_Side = Runs | PathLike | Sequence[PathLike]


class _Relay(Observer):
    def output(self, text: str) -> None:
        sys.stderr.write(text)

    def notice(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)


def stat(workload: PathLike | Sequence[str], **options: Any) -> Runs:
    """Measure a workload, or a command given as a list of words, and write its record and report.

    The options are those of `perfkit stat`, with underscores. A workload that fails gives a run whose
    status says so. Bad input raises PerfkitError.
    """
    settings = canonical(options, also=("out", "no_operators", "metrics", "host", "ssh_config"))
    target = (
        os.fspath(workload) if isinstance(workload, (str, os.PathLike)) else list(map(os.fspath, workload))
    )
    plan = stat_plan(target, settings, os.path.expanduser(settings.get("out") or DEFAULT_OUT))
    if hosts := settings.get("host"):
        from perfkit.remote.ssh.boards import execute_on_boards

        config = os.fspath(settings["ssh_config"]) if settings.get("ssh_config") else None
        outcome = execute_on_boards(
            plan, [hosts] if isinstance(hosts, str) else hosts, _Relay(), ssh_config=config
        )
    else:
        outcome = execute(plan, _Relay())
    records = [read_record(path) for path in outcome.paths]
    for record, path in zip(records, outcome.paths, strict=True):
        try:
            write_run_report(record, path)
        except OSError as error:
            _warn(f"The report of {path} was not written: {error.strerror}.")
    for problem in outcome.problems:
        _warn(problem)
    if outcome.interrupted:
        raise KeyboardInterrupt
    return Runs(records)


def load(*paths: PathLike, decimal: str | None = None) -> Runs:
    """Read records, reports, folders of them, or perf's own output. Each run appears once."""
    if not paths:
        raise PerfkitError('Name at least one file or folder, as in perfkit.load("reports").')
    return Runs(load_records(paths, decimal=decimal, warn=_warn))


def compare(a: _Side, b: _Side, *, equivalence_pct: float = 2.0) -> "pd.DataFrame":
    """For each pair of cases: b's latency over a's, its 95% interval, and a verdict."""
    from perfkit.analysis.comparison import comparison_rows

    rows = comparison_rows(_records(a), _records(b), equivalence_pct=equivalence_pct)
    return frame_of(rows, ["workload", "ratio", "low", "high", "verdict"])


def read_perf_stat(path: PathLike, *, decimal: str | None = None) -> "pd.DataFrame":
    """One row for each count that `perf stat` printed. `decimal` settles an ambiguous file's numbers."""
    require_pandas()
    from perfkit.analysis.perf_frame import perf_frame

    output = parse_perf(read_text(path), os.fspath(path), decimal)
    for warning in output.warnings:
        _warn(warning)
    return perf_frame(output)


def _records(side: _Side) -> list[Record]:
    if isinstance(side, Runs):
        return list(side._records)
    return load_records([side] if isinstance(side, (str, os.PathLike)) else side, warn=_warn)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
