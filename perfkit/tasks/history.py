"""`history`: a metric over revisions, its gate, and the files that it writes."""

from collections.abc import Sequence
from pathlib import Path

from perfkit.analysis.evidence import TIME, metric_named
from perfkit.analysis.gates import parse_gates
from perfkit.analysis.history.cases import follow
from perfkit.analysis.history.latest import apply_gate
from perfkit.analysis.history.series import Series, series_of
from perfkit.atomic import write_atomically
from perfkit.errors import PerfkitError
from perfkit.record.run import Record
from perfkit.record.storage import prepare_folder
from perfkit.render.dashboards import to_github_benchmark, to_pytorch_benchmark
from perfkit.render.formats import TERMINAL, format_named
from perfkit.render.history import history_document
from perfkit.settings.commands import HistorySettings
from perfkit.tasks.paths import writable
from perfkit.tasks.report_files import write_overview
from perfkit.tasks.result import Result, Status
from perfkit.tasks.running import out_folder


def history(records: Sequence[Record], settings: HistorySettings, paths: Sequence[str] = ()) -> Result:
    cases = follow(records)
    pools = [pool for case in cases.followed for pool in case.pools.values()]
    lead = metric_named(settings.metric or TIME, pools)
    # A bare percentage is for the leading metric.
    texts = [text if "=" in text else f"{lead}={text}" for text in settings.gate]
    gates = [(metric_named(gate.metric, pools), gate.pct) for gate in parse_gates(texts)]
    series = {
        metric: [series_of(case, metric, settings.equivalence) for case in cases.followed]
        for metric in dict.fromkeys([lead, *(metric for metric, _ in gates)])
    }
    reports = [apply_gate(series[metric], cases.revisions, pct) for metric, pct in gates]
    failed = [reason for report in reports for reason in report.failed]
    unjudged = list(dict.fromkeys(reason for report in reports for reason in report.unjudged))
    status = Status.FAILED if failed else Status.BAD_INPUT if unjudged else Status.OK
    warnings = [f"--gate: {reason}" for reason in (*failed, *unjudged)]
    document, notes = history_document(cases, series[lead]), []
    try:
        if settings.out:
            prepare_folder(out := Path(out_folder(settings)))
            notes.append(f"Report: {write_overview(document, out, is_latest=False)}")
        elif format_named(settings.format) == TERMINAL:
            notes.append("For the charts, add --out DIR or --format html.")
        every = [one for of_metric in series.values() for one in of_metric]
        notes += _export(every, cases.revisions[-1], settings, paths)
    except PerfkitError as error:
        warnings.append(str(error))
        status = status or Status.BAD_INPUT
    return Result(document, status, notes=notes, warnings=warnings)


def _export(
    series: Sequence[Series], revision: str, settings: HistorySettings, paths: Sequence[str]
) -> list[str]:
    notes = []
    for file, text_of in (
        (settings.github_json, to_github_benchmark),
        (settings.pytorch_json, to_pytorch_benchmark),
    ):
        if file is not None:
            path = Path(writable(file, keep=list(paths)))
            write_atomically(path, text_of(series, revision))
            notes.append(f"Figures of {revision}: {file}")
    return notes
