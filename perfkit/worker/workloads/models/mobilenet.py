"""MobileNetV2 at width 1."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

# A ReLU halves the mean square; a branch that joins a sum must be smaller than one that stands alone.
GAINS = {r"depthwise\.0:": 1.4, r"project\.0:": 1.3, r"\.(3|5|6|8|9|10|12|13|15|16)\.project\.1:": 0.45}

# Expansion, output channels, blocks, and the first block's stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _convolution(channels: int, width: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, width, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU6(inplace=True))


class InvertedResidual(nn.Module):
    def __init__(self, channels: int, width: int, expansion: int, stride: int) -> None:
        super().__init__()
        inner = channels * expansion
        self.expand = _convolution(channels, inner, 1) if expansion > 1 else None
        self.depthwise = _convolution(inner, inner, 3, stride, groups=inner)
        self.project = nn.Sequential(nn.Conv2d(inner, width, 1, bias=False), nn.BatchNorm2d(width))
        self.residual = stride == 1 and channels == width

    def forward(self, x: Tensor) -> Any:
        branch = self.project(self.depthwise(x if self.expand is None else self.expand(x)))
        return x + branch if self.residual else branch


class MobileNetV2(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        channels = 32
        self.features = nn.Sequential(_convolution(3, channels, 3, 2))
        for expansion, width, blocks, stride in _STAGES:
            for block in range(blocks):
                self.features.append(InvertedResidual(channels, width, expansion, 1 if block else stride))
                channels = width
        self.features.append(_convolution(channels, 1280, 1))
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(1280, 1000))

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.pool(self.features(x)).flatten(1))
