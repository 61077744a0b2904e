"""U-Net with widths 32 to 512, and one channel of probabilities out."""

from __future__ import annotations

import torch
from torch import Tensor, nn

# A ReLU halves the mean square, and max pooling wins some of it back.
GAINS = {r"\.3:Conv2d|^up\.": 1.4, r"^(decoders\.\d|encoders\.3|bottom)\.0:": 1.2}
SIDE_MULTIPLE = 16

_WIDTHS = (32, 64, 128, 256)


def _level(channels: int, width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for entering in (channels, width):
        convolution = nn.Conv2d(entering, width, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(_level(*pair) for pair in zip((3, *_WIDTHS), _WIDTHS))
        self.pools = nn.ModuleList(nn.MaxPool2d(2) for _ in _WIDTHS)
        self.bottom = _level(_WIDTHS[-1], 2 * _WIDTHS[-1])
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in reversed(_WIDTHS))
        self.decoders = nn.ModuleList(_level(2 * width, width) for width in reversed(_WIDTHS))
        self.head = nn.Conv2d(_WIDTHS[0], 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encoder, pool in zip(self.encoders, self.pools):
            skips.append(encoder(x))
            x = pool(skips[-1])
        x = self.bottom(x)
        for up, decoder in zip(self.up, self.decoders):
            x = decoder(torch.cat([up(x), skips.pop()], dim=1))
        return torch.sigmoid(self.head(x))
