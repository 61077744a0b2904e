"""Importing this makes torch use the kernel in gelu.S for aten::gelu, with no new build of torch."""

import ctypes
import warnings
from pathlib import Path

import torch

kernel = ctypes.CDLL(str(Path(__file__).with_name("libgelu.so"))).vector_gelu
kernel.argtypes = (ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p)
kernel.restype = None


def gelu(x: torch.Tensor, *, approximate: str = "none") -> torch.Tensor:
    y = torch.empty_like(x)
    if x.dtype != torch.float32 or approximate != "none" or not x.is_contiguous():
        return torch.ops.aten.gelu.out(x, approximate=approximate, out=y)  # torch's own kernel
    kernel(x.numel(), x.data_ptr(), y.data_ptr())
    return y


library = torch.library.Library("aten", "IMPL")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # torch warns that a kernel is replaced, which is the point
    library.impl("gelu", gelu, "CPU")
