"""Operators of your own: perfkit ops --file operators.py

OPERATORS is read without running this file, so it holds only literals. Its strings are Python, evaluated
in the worker, where they see everything that this file defines.
"""

import torch


def swiglu(x, gate, up):
    return torch.nn.functional.silu(x @ gate) * (x @ up)


OPERATORS = [
    {
        "name": "swiglu",
        "call": "swiglu(x, gate, up)",
        "inputs": {
            "x": "floats(M, K)",
            "gate": "floats(K, N, std=K**-0.5)",
            "up": "floats(K, N, std=K**-0.5)",
        },
        "sizes": {"short": [{"M": 16, "N": 256, "K": 128}], "long": [{"M": 128, "N": 2816, "K": 1024}]},
        "flops": "4 * M * N * K",
        "backward": True,
    },
    # Without `flops` the rate is in bytes, and without `sizes` there is one test, tagged short.
    {"name": "erf", "call": "torch.erf(x)", "inputs": {"x": "floats(32768)"}},
    # An input may be a module, which gets the same weights on every machine.
    {"name": "gru", "call": "gru(x)", "inputs": {"gru": "torch.nn.GRU(64, 64)", "x": "floats(16, 1, 64)"}},
]
