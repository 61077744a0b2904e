"""Writing reports beside their records."""

from pathlib import Path

from perfkit.atomic import write_atomically
from perfkit.record.reading import OVERVIEW, records_in
from perfkit.record.run import Record
from perfkit.record.storage import point_latest
from perfkit.render.document import Document
from perfkit.render.formats import render
from perfkit.render.report import document_of

DEFAULT_OUT = "reports"


def read_record(path: Path) -> Record:
    return records_in(path.read_text(encoding="utf-8"), str(path))[0]


def write_run_report(record: Record, record_path: Path) -> Path:
    return _write(document_of([record]), record_path.with_suffix(".html"))


def write_overview(document: Document, out: Path) -> Path:
    return _write(document, out / OVERVIEW)


def _write(document: Document, path: Path) -> Path:
    write_atomically(path, render(document, "html"))
    point_latest(path)
    return path
