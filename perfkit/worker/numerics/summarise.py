"""Makes the summary of a tensor, with no matrix product: BLAS is one of the suspects."""

from __future__ import annotations

import hashlib
import math

import torch

from .summary import SIZES, Summary, as_stored, positions

_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
_BLOCK_VALUES = 1 << 18  # converted to fp64 at a time
_MOST_DENSE_VALUES = 1 << 22


def dtype_name(tensor: torch.Tensor) -> str:
    if tensor.is_quantized:
        return "int8"
    return _NAMES.get(tensor.dtype) or str(tensor.dtype).replace("int8", "byte").rpartition(".")[2]


def plain(tensor: torch.Tensor) -> torch.Tensor:
    """A dense tensor of real numbers with the same values. Of a large sparse one, those that it stores."""
    tensor = tensor.detach()
    if tensor.is_nested:
        tensor = torch.nested.to_padded_tensor(tensor, 0.0)
    if tensor.is_quantized:
        return tensor.dequantize()
    if "sparse" in str(tensor.layout) and tensor.numel() > _MOST_DENSE_VALUES:
        tensor = (tensor.coalesce() if tensor.is_sparse else tensor).values()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def summarise(tensor: torch.Tensor, size: int = SIZES[0]) -> Summary:
    """Its JSON takes about 11 bytes for each unit of `size`. Only summaries of one size can be compared."""
    dense = plain(tensor)
    flat = dense.cpu().reshape(-1)
    count = flat.numel()
    rows = -(-count // size)
    signs = [1.0 if byte & 1 else -1.0 for byte in hashlib.shake_128(b"signs").digest(rows)]
    sums = torch.zeros(size, dtype=torch.float64)
    squares, peak, nans, infs, minus_infs = 0.0, 0.0, 0, 0, 0
    block_rows = max(1, _BLOCK_VALUES // size)
    for row in range(0, rows, block_rows):
        block_signs = torch.tensor(signs[row : row + block_rows], dtype=torch.float64)
        values = flat[row * size : (row + block_rows) * size]
        block = torch.zeros(len(block_signs) * size, dtype=torch.float64)
        block[: len(values)] = values
        square = float((block * block).sum())
        if not math.isfinite(square):
            nans += int(block.isnan().sum())
            infs += int(block.isinf().sum())
            minus_infs += int((block == -math.inf).sum())
            block = block.nan_to_num(0.0, 0.0, 0.0).clamp(-1e100, 1e100)
            square = float((block * block).sum())
        squares += square
        peak = max(peak, float(block.abs().max()))
        sums += (block.view(-1, size) * block_signs[:, None]).sum(0)
    samples = flat[torch.tensor(positions(count, size), dtype=torch.int64)].tolist()
    return Summary(
        shape=tuple(dense.shape),
        dtype=dtype_name(tensor),
        size=size,
        rms=math.sqrt(squares / max(count, 1)),
        peak=peak,
        nans=nans,
        infs=infs,
        minus_infs=minus_infs,
        samples=as_stored([value if math.isfinite(value) else 0.0 for value in samples]),
        sums=as_stored((sums / math.sqrt(rows)).tolist()) if rows > 1 else (),
    )
