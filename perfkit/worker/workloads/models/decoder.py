"""A decoder like Llama: RMS norms, rotary positions, a gated feed-forward, and a key-value cache."""

from __future__ import annotations

from typing import Callable, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

POSITIONS = 2048
# Each block adds to the residual stream, which these keep from growing.
GAINS = {r"\.(output|down):": 0.5}


class Size(NamedTuple):
    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int


SIZES = {"decoder_tiny": Size(1024, 128, 384, 2, 4), "decoder_base": Size(32000, 768, 2048, 12, 12)}


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * self.weight


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.attention_norm = RMSNorm(size.width)
        self.project = nn.Linear(size.width, 3 * size.width, bias=False)
        self.output = nn.Linear(size.width, size.width, bias=False)
        self.feed_norm = RMSNorm(size.width)
        self.up = nn.Linear(size.width, 2 * size.hidden, bias=False)
        self.down = nn.Linear(size.hidden, size.width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, cache: Tensor | None, start: int) -> Tensor:
        batch, length, width = x.shape
        heads = self.project(self.attention_norm(x)).view(batch, length, 3, self.heads, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        query, key = _rotated(query, cos, sin), _rotated(key, cos, sin)
        if cache is not None:
            cache[0, :, :, start : start + length] = key
            cache[1, :, :, start : start + length] = value
            key, value = cache[:, :, :, : start + length].unbind()
        # After the prompt, tokens come one at a time, and each may see all that is cached.
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=start == 0)
        x = x + self.output(mixed.transpose(1, 2).reshape(batch, length, width))
        gate, up = self.up(self.feed_norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)  # type: ignore[no-any-return]


class Decoder(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = size
        self.embedding = nn.Embedding(size.vocabulary, size.width)
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.layers))
        self.norm = RMSNorm(size.width)
        self.head = nn.Linear(size.width, size.vocabulary, bias=False)
        half = size.width // size.heads // 2
        # In fp64, so that each architecture's sine rounds to the same fp32.
        rates = 10000 ** -(torch.arange(half, dtype=torch.float64) / half)
        angles = torch.arange(POSITIONS, dtype=torch.float64)[:, None] * rates
        self.register_buffer("cos", angles.cos().float(), persistent=False)
        self.register_buffer("sin", angles.sin().float(), persistent=False)

    def forward(self, tokens: Tensor, cache: Tensor | None = None, start: int = 0) -> Tensor:
        """The logits of every position or, with a cache, of the last alone."""
        end = start + tokens.shape[1]
        x, cos, sin = self.embedding(tokens), self.cos[start:end], self.sin[start:end]
        for number, block in enumerate(self.blocks):
            x = block(x, cos, sin, None if cache is None else cache[number], start)
        return self.head(self.norm(x if cache is None else x[:, -1:]))  # type: ignore[no-any-return]

    def new_cache(self, batch_size: int, length: int) -> Tensor:
        size = self.size
        return self.cos.new_empty(size.layers, 2, batch_size, size.heads, length, size.width // size.heads)


def generate(model: Decoder, prompt: Tensor, count: int, on_token: Callable[[], None]) -> Tensor:
    """Greedily. It gives the logits from which each new token was chosen."""
    cache = model.new_cache(prompt.shape[0], prompt.shape[1] + count - 1)
    tokens, start, scores = prompt, 0, []
    for _ in range(count):
        scores.append(model(tokens, cache, start))
        start, tokens = start + tokens.shape[1], scores[-1].argmax(-1)
        tokens.cpu()  # the copy waits for the device
        on_token()
    return torch.cat(scores, 1)


def loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
