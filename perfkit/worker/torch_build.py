"""Describing the torch that this process has imported."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, Callable


def describe_version() -> dict[str, Any] | None:
    """What can be asked without starting any of torch's pools or devices."""
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "__version__"):
        return None
    return {
        "version": str(torch.__version__),
        "git_version": _ask(lambda: torch.version.git_version, "") or "",
    }


def describe_build() -> dict[str, Any] | None:
    version = describe_version()
    if version is None:
        return None
    torch = sys.modules["torch"]
    config = _ask(lambda: torch.__config__.show(), "")
    blas, blas_kernel = _blas(config)
    return {
        **version,
        "threads": _ask(lambda: torch.get_num_threads(), None),
        "interop_threads": _ask(lambda: torch.get_num_interop_threads(), None),
        "cpu_capability": _ask(lambda: torch.backends.cpu.get_cpu_capability(), ""),
        "blas": blas,
        "blas_kernel": blas_kernel,
        "onednn": _ask(lambda: bool(torch.backends.mkldnn.is_available()), None),
        "quantized_engines": _ask(
            lambda: [name for name in torch.backends.quantized.supported_engines if name != "none"], None
        ),
        "config": config,
        "parallel_info": _ask(lambda: torch.__config__.parallel_info(), ""),
        "devices": _ask(lambda: _devices(torch), []),
    }


def _ask(question: Callable[[], Any], unknown: Any) -> Any:
    """On a new port any of these may be missing or raise. A failure is shown, and is not fatal."""
    try:
        return question()
    except Exception as error:
        print(f"torch could not describe itself: {error}", file=sys.stderr)
        return unknown


def _devices(torch: Any) -> list[str]:
    """Only those that are in use: asking a device for its name starts it."""
    backends: list[Any] = [getattr(torch, name, None) for name in ("cuda", "xpu")]
    return [
        backend.get_device_name(index)
        for backend in backends
        if getattr(backend, "is_initialized", bool)()
        for index in range(backend.device_count())
    ]


def _blas(config: str) -> tuple[str, str]:
    """A distribution builds torch against a generic interface, so ask the library that was loaded."""
    built = re.search(r"BLAS_INFO=(\w+)", config)
    name = built.group(1) if built else ""
    if name in ("mkl", "accelerate"):
        return name, ""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line.split(None, 5)[-1].strip() for line in maps if re.search("blas|blis|mkl", line)}
    # numpy and scipy bring private copies that torch does not call.
    paths = {path for path in paths if not re.search(r"(numpy|scipy)\.libs|cublas|rocblas|hipblas", path)}
    import ctypes

    for path in sorted(paths):
        try:
            library = ctypes.CDLL(path, mode=os.RTLD_NOLOAD | os.RTLD_NOW)
            library.openblas_get_config.restype = library.openblas_get_corename.restype = ctypes.c_char_p
        except (OSError, AttributeError, UnicodeError):
            continue
        return library.openblas_get_config().decode().strip(), library.openblas_get_corename().decode()
    loaded = os.fsencode(", ".join(sorted(map(os.path.basename, paths)))).decode(errors="replace")
    return f"{name} ({loaded})" if loaded else name, ""
