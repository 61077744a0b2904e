"""`perfkit check`."""

import dataclasses
import os
import re
import sys
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from perfkit.cli.commands.export import UNTIMED, writable
from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, Settings, group, takes
from perfkit.errors import PerfkitError

if TYPE_CHECKING:
    from perfkit.cli.running import Results
    from perfkit.record.case import Case

# fmt: off
_OWN = group(
    "The check",
    ("save", str, "--save", "FILE", "Save a reference, on a machine that you trust."),
    ("against", str, "--against", "WHAT", "A reference; a device, mode, dtype or Python; or a second model."),
    ("tolerance", float, "--tolerance", "X", "The largest error allowed, over the RMS (default: by dtype)."),
)
# fmt: on
_DEVICE = re.compile(r"(cpu|cuda|xpu|mps|hip|xla|hpu|mtia|npu|musa|mlu)(:\d+)?")
_SEEDING_PLUGIN = "_perfkit_worker.numerics.seed"


@takes(_OWN, CASE, MODEL, PROCESS, METHOD, OUTPUT, ELSEWHERE, without=UNTIMED)
def command(settings: Settings, workload: Annotated[str, typer.Argument(metavar="WORKLOAD")]) -> None:
    """Check that a model computes the right numbers, layer by layer.

    Save a reference on a trusted machine, and check against it on the board. --against also takes
    another way to run here, such as cpu, eager, fp32, /usr/bin/python3 or threads=1,mode=jit, or a second
    saved model. A mismatch, NaN or Inf exits 1, and names the first layer that has it.

    Example: perfkit check BERT_tiny --save bert.ref

    Example: perfkit check BERT_tiny --against bert.ref
    """
    from perfkit.measure.settings import make_case
    from perfkit.worker.errors import Refused

    _require_usable(settings, workload)
    case, against = make_case(workload, settings), settings["against"]
    options: dict[str, Any] = {"tolerance": settings["tolerance"], "reference_name": against}
    given = [name for name in ("save", "against", "tolerance") if settings[name] is not None]
    options["flags"] = [word for name in given for word in (f"--{name}", str(settings[name]))]
    if settings["save"]:
        options["save"] = writable(settings["save"], keep=[workload, against or workload])
    try:
        other = _other_case(case, against, settings) if against else None
        if other:
            _finish(_run_both(case, other, options, settings), settings)
        if against:
            options["against"] = os.path.abspath(os.path.expanduser(against))
            case = _as_in_reference(case, options["against"], settings)
    except Refused as error:
        raise PerfkitError(str(error)) from None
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


def _other_case(case: "Case", against: str, settings: Settings) -> "Case | None":
    """What --against asks to run here. None when it is a reference."""
    from perfkit.measure.settings import CASE_SETTINGS, canonical, make_case
    from perfkit.worker.numerics.envelope import is_reference
    from perfkit.worker.workloads.catalog import CATALOG
    from perfkit.worker.workloads.resolve import DTYPES, MODES

    def changed(**changes: Any) -> "Case":
        return make_case(case.workload, settings | changes)

    def other_model() -> "Case":
        # The dtype and the mode are what is being checked, so the other model keeps its own.
        return make_case(against, settings | dict.fromkeys(("dtype", "mode", "pretrained", "data")))

    path = os.path.expanduser(against)
    if os.path.isfile(path):
        if is_reference(path):
            return None
        if os.access(path, os.X_OK) and re.match(r"python|pypy", os.path.basename(os.path.realpath(path))):
            return changed(python=path)
        if not path.endswith(".py"):
            _require_saved_model(path)
        return other_model()
    if against in (*MODES, *DTYPES) or _DEVICE.fullmatch(against):
        return changed(
            **{"mode" if against in MODES else "dtype" if against in DTYPES else "device": against}
        )
    if re.fullmatch(r"(.*/)?python[\d.]*t?", against):
        return changed(python=path)
    if against in CATALOG or ".py:" in against:
        return other_model()
    if not re.match(r"[\w-]+=", against):
        raise PerfkitError(
            f"--against {against} is no file, device, mode, dtype or Python. Check the path, or make the "
            f"reference with `perfkit check {case.workload} --save FILE`."
        )
    changes: dict[str, Any] = canonical(dict(re.findall(r"([\w-]+)=(.*?)(?:,(?=[\w-]+=)|$)", against)))
    for name, text in changes.items():
        if name not in CASE_SETTINGS or name == "test":
            raise PerfkitError(f"--against cannot change {name}. Try device, mode, dtype, python or env.")
        changes[name] = int(text) if text.isdigit() else {"true": True, "false": False}.get(text, text)
    return changed(**changes)


def _require_saved_model(path: str) -> None:
    from perfkit.worker.errors import Refused
    from perfkit.worker.workloads.formats import identify

    try:
        is_model = identify(path) not in ("state_dict", "safetensors")
    except Refused:
        is_model = False
    if not is_model:
        raise PerfkitError(
            f"{path} is damaged, or is neither a reference nor a saved model. Copy it again, or make a "
            "reference with `perfkit check WORKLOAD --save FILE`."
        )


def _identity(case: "Case", settings: Settings) -> dict[str, str]:
    """What a reference says of its workload. Paths differ between machines, so a file goes by its name."""
    from perfkit.measure.prepare import resolve
    from perfkit.worker.workloads.files import SAVED_SUFFIXES

    if case.workload.startswith("torchbench:"):  # its checkout may be on the board alone
        return {"workload": case.workload, "digest": case.workload, "source": "named"}
    file = re.sub(r"(?<=\.py):\w+$", "", case.workload)
    if settings["host"] and file.endswith((".py", *SAVED_SUFFIXES)) and not os.path.exists(file):  # likewise
        kind = "script" if file.endswith(".py") else "saved"
        return {"workload": os.path.basename(case.workload), "digest": "", "source": kind}
    source, _ = resolve(case)
    if source.origin == "file":
        return {"workload": os.path.basename(case.workload), "digest": source.digest, "source": source.kind}
    is_folder = source.target.startswith("hf:/")
    name = f"hf:{os.path.basename(source.target)}" if is_folder else case.workload
    return {"workload": name, "digest": source.digest, "source": "script" if is_folder else "named"}


def _as_in_reference(case: "Case", path: str, settings: Settings) -> "Case":
    """Refuses another workload's reference while that is cheap, and takes the sizes that were not given."""
    from perfkit.worker.numerics.reference import for_another_workload, load

    name = settings["against"]
    origin, identity = load(path).origin, _identity(case, settings)
    if origin.source != identity["source"]:
        return case
    if origin.source == "named" and origin.workload != identity["workload"]:
        raise for_another_workload(name, origin, case.workload)
    if case.batch_size and origin.batch_size and case.batch_size != origin.batch_size:
        raise PerfkitError(
            f"{name} is a reference for a batch of {origin.batch_size}, not {case.batch_size}. "
            "Leave out --bs, or save another."
        )
    return dataclasses.replace(
        case,
        batch_size=case.batch_size or (None if case.input_shape else origin.batch_size or None),
        input_shape=case.input_shape or tuple(origin.input_shape),
        pretrained=case.pretrained or origin.pretrained,
    )


def _run(case: "Case", options: dict[str, Any], settings: Settings) -> "Results":
    from perfkit.cli.running import carry_out, out_folder
    from perfkit.measure.plan import Plan
    from perfkit.measure.settings import make_method

    method = make_method(settings, {"check": options | _identity(case, settings)})
    inputs, outputs = ((options[name],) if name in options else () for name in ("against", "save"))
    method = dataclasses.replace(method, last_phase="first")
    return carry_out(Plan((case,), method, out_folder(settings), inputs=inputs, outputs=outputs), settings)


def _run_both(case: "Case", other: "Case", options: dict[str, Any], settings: Settings) -> "Results":
    import tempfile

    from perfkit.cli.console import say
    from perfkit.record.check import check_of

    if len(settings["host"] or ()) > 1:
        raise PerfkitError("Both halves of this check run on one machine. Give one --host.")
    sources = {_identity(side, settings)["source"] for side in (case, other)}
    if case == other:
        say(f"--against {settings['against']} changes nothing: this checks only that two runs agree.")
    if sources == {"script"}:
        case, other = (dataclasses.replace(c, plugin=(*c.plugin, _SEEDING_PLUGIN)) for c in (case, other))
    with tempfile.TemporaryDirectory(prefix="perfkit-") as folder:
        path = os.path.join(folder, "reference")
        saving = {"save": path, "lend_inputs": "saved" in sources, "flags": ["--save", "reference"]}
        first = _run(other, saving, settings)
        checks = [check_of(record) for record in first.records]
        if first.interrupted or not any(check and check.saved_bytes for check in checks):
            say(f"The run for --against {settings['against']} failed, so there is nothing to check against.")
            _finish(first, settings)
        return _run(case, options | {"against": path}, settings)


def _finish(results: "Results", settings: Settings) -> NoReturn:
    from perfkit.analysis.findings import check as rule
    from perfkit.cli.console import write
    from perfkit.cli.running import conclude
    from perfkit.record.check import check_of
    from perfkit.render.document import Findings, Section
    from perfkit.render.report import document_of
    from perfkit.render.sections.check import sections

    checks = [check_of(record) for record in results.records]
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
