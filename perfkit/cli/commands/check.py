"""`perfkit check`."""

from typing import Annotated

import typer

from perfkit.cli.elsewhere import ELSEWHERE
from perfkit.cli.options import CASE, METHOD, MODEL, OUTPUT, PROCESS, UNTIMED, Settings, group, takes

# fmt: off
_OWN = group(
    "The check",
    ("save", str, "--save", "FILE", "Save a reference, on a machine that you trust."),
    ("against", str, "--against", "WHAT", "A reference; a device, mode, dtype or Python; or a second model."),
    ("tolerance", float, "--tolerance", "X", "The largest error allowed, over the RMS (default: by dtype)."),
)
# fmt: on


@takes(_OWN, CASE, MODEL, PROCESS, METHOD, OUTPUT, ELSEWHERE, without=UNTIMED)
def command(settings: Settings, workload: Annotated[str, typer.Argument(metavar="WORKLOAD")]) -> None:
    """Check that a model computes the right numbers, layer by layer.

    Save a reference on a trusted machine, and check against it on the board. --against also takes
    another way to run here, such as cpu, eager, fp32, /usr/bin/python3 or threads=1,mode=jit, or a second
    saved model. A mismatch, NaN or Inf exits 1, and names the first layer that has it.

    Example: perfkit check BERT_tiny --save bert.ref

    Example: perfkit check BERT_tiny --against bert.ref
    """
    from perfkit.cli.checking import check

    check(workload, settings)
