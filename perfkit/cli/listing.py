"""The two lists of `perfkit list`."""

import dataclasses
import os
import tempfile
from collections import Counter

from perfkit.analysis.operators import operator_rows
from perfkit.analysis.units import MISSING, counted, scaled
from perfkit.cli.console import show
from perfkit.cli.options import Settings
from perfkit.cli.running import carry_out, conclude
from perfkit.errors import PerfkitError
from perfkit.measure.interpreter import find_interpreter
from perfkit.measure.machine import available_bytes
from perfkit.measure.plan import Plan
from perfkit.measure.prepare import as_bad_input
from perfkit.measure.settings import make_case, make_method
from perfkit.render.document import Block, Cell, Document, Paragraph, Section, Table
from perfkit.worker.workloads.catalog import install_command
from perfkit.worker.workloads.resolve import listing

_OTHERS = "Any torchvision:NAME, timm:NAME, hf:ID, torchbench:NAME, model.py, or .pt or .pt2 file runs too."


def list_models(settings: Settings) -> None:
    with as_bad_input():
        entries = listing(settings["torchbench"] or os.environ.get("PERFKIT_TORCHBENCH"))
    libraries = sorted({name for entry in entries for name in entry.requires})
    env = {**os.environ, **make_case("", settings).env}
    absent = find_interpreter(settings["python"], env, look_for=libraries).absent
    free = available_bytes()
    rows = []
    cells: list[list[str | Cell]] = []
    for entry in entries:
        missing = [name for name in entry.requires if name in absent]
        too_large = free is not None and entry.least_bytes > free
        lack = "no memory" if too_large else "no library" if missing else ""
        rows.append(
            {
                **{
                    name: getattr(entry, name)
                    for name in ("name", "origin", "parameters", "input_size", "unit")
                },
                "batch_size": entry.batch_size or None,
                "runs_here": not lack,
                "install": install_command(*missing) if missing else None,
            }
        )
        here = Cell(lack, "muted") if lack else Cell("yes", "good")
        size = entry.input_size.replace(" tokens", " tok") or MISSING
        cells.append([entry.name, entry.origin, scaled(entry.parameters), size, entry.unit, here])
    blocks: list[Block] = [Table(["Name", "Source", "Size", "Input", "Unit", "Runs here"], cells, "llrlll")]
    # YOLOv5's licence keeps it out of any command of ours.
    if installable := [name for name in libraries if name in absent and name != "yolov5"]:
        blocks.append(Paragraph(f"To add the libraries:\n  {install_command(*installable)}"))
    blocks.append(Paragraph(_OTHERS, "muted"))
    show(Document("Models", "Size is in parameters.", [Section("", blocks)], rows=rows), settings)


def list_operators(workload: str, settings: Settings) -> None:
    method = dataclasses.replace(make_method({}, {"operators": {}}), last_phase="first")
    with tempfile.TemporaryDirectory(prefix="perfkit-") as out:
        results = carry_out(Plan((make_case(workload, settings),), method, out), settings)
    record = results.records[0] if results.records else None
    if record is None or record.status != "ok" or any(extra.error for extra in record.extras.values()):
        conclude(results, settings, failed=True)
    calls: Counter[str] = Counter()
    for row in operator_rows(record):
        calls[row["operator"]] += row["calls"]
    if not calls:
        raise PerfkitError(f"A step of {workload} called no torch operator, so there is nothing to list.")
    rows = [{"operator": name, "calls": calls[name]} for name in sorted(calls)]
    table = Table(["Operator", "Calls"], [[name, scaled(calls[name])] for name in sorted(calls)])
    subtitle = f"{counted(len(calls), 'operator')} in one {record.case.test} step"
    show(Document(f"Operators of {workload}", subtitle, [Section("", [table])], rows=rows), settings)
