"""`perfkit load`."""

from typing import Annotated

import typer

from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, Settings, group, takes

_OWN = group(
    "The page cache",
    ("cache", list[str], "--cache", "STATE", "warm (default) or cold; give both to compare them."),
    ("cold", bool, "--cold", None, "The same as --cache cold: evict the file before each load."),
    ("warm", bool, "--warm", None, "The same as --cache warm."),
)
# The file decides these.
_FIXED = ("test", "batch_size", "dtype", "mode", "channels_last", "pretrained", "data", "input_shape")


@takes(_OWN, CASE, MODEL, PROCESS, METHOD, OUTPUT, ELSEWHERE, without=(*_FIXED, "torchbench"))
def command(
    settings: Settings, files: Annotated[list[str], typer.Argument(metavar="FILE...", show_default=False)]
) -> None:
    """Measure loading a saved model: the first load, and later ones.

    FILE holds TorchScript, a mobile module, an exported program, an ahead-of-time package, a state dict
    or safetensors.

    Example: perfkit load bert.pt --cold
    """
    import dataclasses

    from perfkit.analysis.findings.load import find
    from perfkit.cli.running import carry_out, conclude, out_folder
    from perfkit.measure.plan import Plan
    from perfkit.measure.settings import make_case, make_method
    from perfkit.render.document import Findings, Section
    from perfkit.render.report import document_of
    from perfkit.render.sections.load import sections

    states = [state for text in settings["cache"] or () for state in text.split(",")]
    states += [state for state in ("cold", "warm") if settings[state]]
    cases = tuple(
        dataclasses.replace(make_case(file, settings, "load"), options={"cache": state})
        for file in dict.fromkeys(files)
        for state in dict.fromkeys(states or ["warm"])
    )
    results = carry_out(Plan(cases, make_method(settings), out_folder(settings)), settings)
    if len(results.records) < 2:
        conclude(results, settings)
    # An overview has only the later loads, and none of the warnings about the page cache.
    document = document_of(results.records)
    details = []
    for record in results.records:
        blocks = [block for section in sections(record) for block in section.blocks]
        if findings := list(find(record)):
            blocks.append(Findings(findings))
        if blocks:
            details.append(Section(f"Loading {record.case.workload}", blocks))
    conclude(results, settings, dataclasses.replace(document, sections=[*document.sections, *details]))
