"""The course that every measuring command takes: carry out a plan, write its reports, and conclude."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from perfkit.cli.console import say, show
from perfkit.cli.elsewhere import execute_anywhere
from perfkit.cli.options import Settings
from perfkit.cli.progress import Display
from perfkit.measure.plan import Plan
from perfkit.record.run import Record
from perfkit.render.document import Document
from perfkit.render.formats import format_named
from perfkit.render.report import document_of
from perfkit.reports import DEFAULT_OUT, read_record, write_overview, write_run_report

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


@dataclass(frozen=True)
class Results:
    records: list[Record]
    paths: list[Path]
    interrupted: bool = False
    problems: tuple[str, ...] = ()
    resumable: bool = False


def out_folder(settings: Settings) -> str:
    return os.path.expanduser(settings.get("out") or DEFAULT_OUT)


def carry_out(plan: Plan, settings: Settings) -> Results:
    format_named(settings.get("format"))  # a typo must not wait for the end of the run
    display = Display()
    try:
        outcome = execute_anywhere(plan, settings, display)
    finally:
        display.close()
    records = [read_record(path) for path in outcome.paths]
    try:
        for record, path in zip(records, outcome.paths, strict=True):
            if len(records) == 1 or not path.with_suffix(".html").exists():
                write_run_report(record, path)
    except (OSError, ImportError) as error:
        _say_unwritten(error, path)
    return Results(records, list(outcome.paths), outcome.interrupted, outcome.problems, plan.resume)


def conclude(
    results: Results, settings: Settings, document: Document | None = None, failed: bool | None = None
) -> NoReturn:
    records, paths = results.records, results.paths
    if records:
        document = document or document_of(records)
        show(document, settings)
    if len(records) == 1 and paths[0].exists():
        report = paths[0].with_suffix(".html")
        say(f"\nRecord: {paths[0]}" + (f"\nReport: {report}" if report.exists() else ""))
    elif document and len(records) > 1 and paths[0].parent.exists():
        try:
            say(f"\nRecords: {paths[0].parent}\nReport:  {write_overview(document, paths[0].parent)}")
        except (OSError, ImportError) as error:
            _say_unwritten(error, paths[0].parent)
    for problem in results.problems:
        say(problem)
    if results.interrupted:
        say("Interrupted." + (" The same command resumes it." if results.resumable else ""))
        raise SystemExit(INTERRUPTED)
    if failed is None:
        # One case that was asked for by name and could not run is no success; among many, it is listed.
        alone = len(records) == 1 and records[0].case.kind != "operator" and not results.resumable
        if alone and records[0].status == "skipped":
            raise SystemExit(BAD_INPUT)
        failed = any(record.status in ("failed", "interrupted") for record in records)
    raise SystemExit(FAILED if failed or results.problems else 0)


def _say_unwritten(error: OSError | ImportError, kept: Path) -> None:
    cause = error.strerror if isinstance(error, OSError) else f"{error.name} is not installed"
    say(f"The report was not written: {cause}. `perfkit report {kept}` makes it, here or on another machine.")
