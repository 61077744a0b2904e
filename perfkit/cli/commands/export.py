"""`perfkit export`."""

import os
from typing import Annotated

import typer

from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, UNTIMED, Settings, group, takes
from perfkit.cli.paths import writable
from perfkit.errors import PerfkitError, nearest

_MODES = ("jit", "mobile", "export", "aot")
_MODE_OF_SUFFIX = {".ptl": "mobile", ".pt2": "export"}
_OWN = group(
    "The file",
    ("file", str, "-o --output", "FILE", "Where to save the model."),
    (
        "saved_mode",
        str,
        "--mode",
        "MODE",
        "jit, mobile, export or aot. Default: jit; .ptl is mobile, .pt2 export.",
    ),
)


@takes(_OWN, CASE, MODEL, PROCESS, METHOD, OUTPUT, ELSEWHERE, without=(*UNTIMED, "mode", "test", "data"))
def command(settings: Settings, workload: Annotated[str, typer.Argument(metavar="WORKLOAD")]) -> None:
    """Save a model to a file, for `load` and `stat`.

    The modes give TorchScript (jit), a module optimised for the lite interpreter (mobile), an exported
    program (export) and an ahead-of-time package for this machine (aot).

    Example: perfkit export BERT_tiny --mode jit -o bert.pt
    """
    import dataclasses

    from perfkit.cli.running import carry_out, conclude, out_folder
    from perfkit.measure.plan import Plan
    from perfkit.measure.settings import make_case, make_method
    from perfkit.record.extras import EXPORT
    from perfkit.render.report import document_of

    file = settings["file"]
    if not file:
        raise PerfkitError(f"Say where to save it, as in `perfkit export {workload} --mode jit -o model.pt`.")
    mode = settings["saved_mode"] or _MODE_OF_SUFFIX.get(os.path.splitext(file)[1], "jit")
    if mode not in _MODES:
        raise PerfkitError(
            f"--mode {mode} has no file format.{nearest(mode, _MODES)} Use one of {', '.join(_MODES)}."
        )
    path = writable(file, keep=[workload])
    options = {"path": path, "mode": mode, "flags": ["--mode", mode, "-o", file]}
    method = dataclasses.replace(make_method(settings, {"export": options}), last_phase="first")
    plan = Plan((make_case(workload, settings),), method, out_folder(settings), outputs=(path,))
    results = carry_out(plan, settings)
    exports = [EXPORT.of(record) for record in results.records]
    for export in filter(None, exports):
        if export.refused or export.unsupported:
            raise PerfkitError(export.refused or export.unsupported)
    if not results.records or any(record.status != "ok" for record in results.records):
        conclude(results, settings)
    document = document_of(results.records)
    kept = [section for section in document.sections if section.title == "Export"]
    conclude(results, settings, dataclasses.replace(document, sections=kept), failed=not all(exports))
