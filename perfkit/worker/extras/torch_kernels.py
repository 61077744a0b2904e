"""A first use of torch's kernels: one built for another CPU often imports well, and dies here."""

from __future__ import annotations

import sys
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
    return {"tried": list(answers), "wrong": wrong}
