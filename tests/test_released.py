"""Records as releases wrote them. Add a folder for each format version, and never edit a file in one."""

import json
from pathlib import Path

import pytest

import perfkit as api
from perfkit.analysis.tables import TABLES
from perfkit.inputs import load_records
from perfkit.record.versions import to_data
from perfkit.render.formats import render
from perfkit.render.report import document_of
from perfkit.render.terminal import Screen, to_terminal

RELEASED = Path(__file__).with_name("released")
RECORDS = sorted(RELEASED.glob("*/*.json"))

# What each record must still show: a part that no longer decodes would otherwise vanish in silence.
SHOWS = {
    "stat": "aten::addmm",
    "profile": "Roofline",
    "board": "IPC",
    "failed": "SIGILL",
    "command": "46749",
    "import": "cycles",
    "operator": "FLOP/s",
    "load": "First load",
    "check": "layers",
    "export": "Export",
    "doctor": "page-faults: 1,024 for 1,024 fresh pages",
}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_each_kind_is_kept():
    assert {path.stem for path in RECORDS} == set(SHOWS)


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_record_opens_whole_and_renders(path):
    [record] = load_records([path])
    assert holds(to_data(record), json.loads(path.read_text()))
    document = document_of([record])
    assert SHOWS[path.stem] in to_terminal(document, Screen())
    assert all(render(document, name) for name in ("html", "markdown", "csv", "json"))
    runs = api.load(path)
    for name, (_, columns) in TABLES.items():
        assert set(columns.split()) <= set(getattr(runs, name).columns)


def test_a_released_report_gives_its_record():
    assert load_records([RELEASED / "1" / "stat.html"]) == load_records([RELEASED / "1" / "stat.json"])
