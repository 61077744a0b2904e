"""A first use of torch's kernels: one built for another CPU often imports well, and dies here."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile
from typing import Any

from . import Context


def run(context: Context) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "ones"):
        return {}
    square, image = torch.ones(64, 64), torch.ones(1, 4, 16, 16)
    # Sums of ones are exact in any order.
    answers = {
        "a matrix product": (square @ square, 64),
        "a convolution": (torch.nn.functional.conv2d(image, torch.ones(4, 4, 3, 3)), 36),
        "softmax": (square.softmax(1), 1 / 64),
    }
    wrong = [name for name, (got, right) in answers.items() if not ((got / right - 1).abs() < 1e-3).all()]
    return {"tried": list(answers), "wrong": wrong, **_onednn(torch)}


def _onednn(torch: Any) -> dict[str, str]:
    """oneDNN tells what it uses only in its log, on standard output. torch gives it no batch of one."""
    if not (torch.backends.mkldnn.is_available() and hasattr(torch.backends.mkldnn, "verbose")):
        return {}
    stdout = os.dup(1)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        try:
            with torch.backends.mkldnn.verbose(1):
                torch.nn.functional.conv2d(torch.ones(2, 16, 16, 16), torch.ones(16, 16, 3, 3))
        except AssertionError:  # this build of oneDNN keeps no log
            return {}
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(stdout, 1)
            os.close(stdout)
        log.seek(0)
        text = log.read().decode(errors="replace")
    patterns = {"onednn_isa": r",cpu,isa:(.*)", "onednn_kernel": r",cpu,convolution,([^,]*)"}
    return {name: found[1] for name, pattern in patterns.items() if (found := re.search(pattern, text))}
