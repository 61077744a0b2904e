"""The course of `perfkit check`: one run or two, and the verdict."""

import dataclasses
import os
import sys
import tempfile
from typing import Any, NoReturn

from perfkit.analysis.findings import check as rule
from perfkit.cli.check_against import as_in_reference, identity_of, other_case
from perfkit.cli.console import say, write
from perfkit.cli.options import Settings
from perfkit.cli.paths import writable
from perfkit.cli.running import Results, carry_out, conclude, out_folder
from perfkit.errors import PerfkitError
from perfkit.measure.plan import Plan
from perfkit.measure.prepare import as_bad_input
from perfkit.measure.settings import make_case, make_method
from perfkit.record.case import Case
from perfkit.record.extras import CHECK
from perfkit.render.document import Findings, Section
from perfkit.render.report import document_of
from perfkit.render.sections.check import sections

_SEEDING_PLUGIN = "_perfkit_worker.numerics.seed"


def check(workload: str, settings: Settings) -> NoReturn:
    _require_usable(settings, workload)
    case, against = make_case(workload, settings), settings["against"]
    options: dict[str, Any] = {"tolerance": settings["tolerance"], "reference_name": against}
    given = [name for name in ("save", "against", "tolerance") if settings[name] is not None]
    options["flags"] = [word for name in given for word in (f"--{name}", str(settings[name]))]
    if settings["save"]:
        options["save"] = writable(settings["save"], keep=[workload, against or workload])
    with as_bad_input():
        other = other_case(case, against, settings) if against else None
        if other:
            _finish(_run_both(case, other, options, settings), settings)
        if against:
            options["against"] = os.path.abspath(os.path.expanduser(against))
            case = as_in_reference(case, options["against"], settings)
    _finish(_run(case, options, settings), settings)


def _require_usable(settings: Settings, workload: str) -> None:
    if not settings["save"] and not settings["against"]:
        raise PerfkitError(
            f"Add --save FILE on a trusted machine, or --against FILE on the one to check, as in "
            f"`perfkit check {workload} --save model.ref`."
        )
    if settings["test"] == "train":
        raise PerfkitError(
            "A training step draws its dropout at random, so two never agree. Check with -t eval; "
            "`perfkit ops --check` covers the backward kernels."
        )
    if settings["tolerance"] is not None and not 0 <= settings["tolerance"] < 1e9:
        raise PerfkitError(f"--tolerance must be 0 or more, such as 0.001, not {settings['tolerance']}.")
    if settings["save"] and len(settings["host"] or ()) > 1:
        raise PerfkitError("A reference comes from one machine. Give --save one --host.")


def _run(case: Case, options: dict[str, Any], settings: Settings) -> Results:
    method = make_method(settings, {"check": options | identity_of(case, settings)})
    inputs, outputs = ((options[name],) if name in options else () for name in ("against", "save"))
    method = dataclasses.replace(method, last_phase="first")
    return carry_out(Plan((case,), method, out_folder(settings), inputs=inputs, outputs=outputs), settings)


def _run_both(case: Case, other: Case, options: dict[str, Any], settings: Settings) -> Results:
    if len(settings["host"] or ()) > 1:
        raise PerfkitError("Both halves of this check run on one machine. Give one --host.")
    sources = {identity_of(side, settings)["source"] for side in (case, other)}
    if case == other:
        say(f"--against {settings['against']} changes nothing: this checks only that two runs agree.")
    if sources == {"script"}:
        case, other = (dataclasses.replace(c, plugin=(*c.plugin, _SEEDING_PLUGIN)) for c in (case, other))
    with tempfile.TemporaryDirectory(prefix="perfkit-") as folder:
        path = os.path.join(folder, "reference")
        saving = {"save": path, "lend_inputs": "saved" in sources, "flags": ["--save", "reference"]}
        first = _run(other, saving, settings)
        checks = [CHECK.of(record) for record in first.records]
        if first.interrupted or not any(check and check.saved_bytes for check in checks):
            say(f"The run for --against {settings['against']} failed, so there is nothing to check against.")
            _finish(first, settings)
        return _run(case, options | {"against": path}, settings)


def _finish(results: Results, settings: Settings) -> NoReturn:
    checks = [CHECK.of(record) for record in results.records]
    for check in filter(None, checks):
        if check.refused:
            raise PerfkitError(check.refused)
    if not results.records or (len(checks) == 1 and results.records[0].status != "ok"):
        conclude(results, settings)
    shown: list[Section] = []
    for record in results.records:
        host = f" on {record.machine.host}" if len(checks) > 1 else ""
        shown += [dataclasses.replace(section, title=section.title + host) for section in sections(record)]
        if findings := list(rule.find(record)):
            shown.append(Section("Findings" + host, [Findings(findings)]))
    document = document_of(results.records)
    if all(record.status == "ok" for record in results.records):
        document = dataclasses.replace(document, sections=shown)
    diverged = [check.first_divergence for check in checks if check and check.first_divergence]
    try:
        conclude(results, settings, document, failed=bool(diverged) or not all(checks))
    finally:
        # Scripts read this line, so no format may wrap it; and it must not spoil JSON, CSV or HTML.
        stream = sys.stdout if settings["format"] in (None, "table", "markdown") else sys.stderr
        for layer in diverged:
            write(stream, f"\nFirst divergence: {layer.module}\n")
