"""What `perfkit report` reads when it is given no path, and what it writes."""

import os
import stat
import sys
from pathlib import Path

from perfkit.cli.console import say, show
from perfkit.cli.options import Settings
from perfkit.cli.running import out_folder
from perfkit.errors import PerfkitError
from perfkit.inputs import load_records
from perfkit.measure.journal import FOLDER
from perfkit.measure.recover import recover
from perfkit.record.reading import OVERVIEW
from perfkit.record.run import Record
from perfkit.record.storage import point_latest, prepare_folder, save_record
from perfkit.render.document import Document
from perfkit.render.formats import TERMINAL, format_named
from perfkit.render.report import document_of
from perfkit.reports import write_overview, write_run_report


def report(paths: list[str], settings: Settings) -> None:
    to_terminal = format_named(settings["format"]) == TERMINAL
    out = Path(out_folder(settings))
    if paths or _has_piped_input():
        records = load_records(
            paths or ["-"], decimal=settings["decimal"], warn=lambda m: say(f"Warning: {m}")
        )
    elif out.is_dir():
        records = load_records([_latest(out)], warn=say)
    else:
        raise PerfkitError(f"There is no {out} folder here. Name a record, a report or perf's output.")
    if len(paths) == 1 and os.path.isdir(paths[0]) and not settings["out"] and os.access(paths[0], os.W_OK):
        out = Path(paths[0])  # a folder's report belongs with its records
    document = document_of(records, settings["baseline"])
    show(document, settings)
    if to_terminal or settings["out"]:
        prepare_folder(out)
        try:
            say(f"\nReport: {_write(records, document, out)}")
        except OSError as error:
            raise PerfkitError(
                f"Cannot write to {out}: {error.strerror}. Choose another with --out."
            ) from None


def _latest(out: Path) -> Path:
    """The last thing that was measured: one run, or a whole sweep."""
    recovered = recover(out)
    was_many = bool(list(out.glob(f"{FOLDER}/*/header"))) or (
        not recovered and (out / "latest.html").resolve().name == OVERVIEW
    )
    return out if was_many or not (out / "latest.json").exists() else out / "latest.json"


def _write(records: list[Record], document: Document, out: Path) -> Path:
    # A half-done case of a sweep is only shown: as a file it would pass for that case's record.
    if len(records) == 1 and not (out / FOLDER / records[0].run).exists():
        path = save_record(records[0], out)
        point_latest(path)
        return write_run_report(records[0], path)
    for record in records:
        if record.case.kind == "import":
            save_record(record, out)
    return write_overview(document, out)


def _has_piped_input() -> bool:
    """Under ssh or a job runner, standard input is often an idle pipe that nobody will write to."""
    import select

    if sys.stdin is None:
        return False
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
        return False
    return bool(select.select([sys.stdin], [], [], 1)[0] and sys.stdin.buffer.peek(1))  # type: ignore[union-attr]
