"""A workload of your own. Copy this file, change it, and run:

perfkit stat model.py --bs 8
perfkit stat model.py:matmul
"""

import torch
from torch import nn


def build(config):
    """A module and its inputs: perfkit applies the device, the dtype, the mode and the test."""
    module = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(256, 10),
    )
    return module, (torch.randn(config.batch_size, 3, 64, 64),)


def matmul(config):
    """A function that does one step: perfkit only calls it."""
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[config.dtype]
    matrix = torch.randn(config.batch_size, 256, 256, dtype=dtype, device=config.device)
    return lambda: matrix @ matrix
