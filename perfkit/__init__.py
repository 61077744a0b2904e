"""perfkit measures PyTorch models under Linux perf. These names are its whole public API."""

from perfkit._version import VERSION as __version__
from perfkit.errors import PerfkitError

TYPE_CHECKING = False  # importing `typing` would double the time of `--version`
if TYPE_CHECKING:
    from typing import Any

    from perfkit._api import (
        Runs,
        ab,
        check,
        compare,
        doctor,
        history,
        load,
        ops,
        profile,
        read_perf_stat,
        stat,
        sweep,
    )
    from perfkit.worker.regions import region

__all__ = [
    "PerfkitError",
    "Runs",
    "__version__",
    "ab",
    "check",
    "compare",
    "doctor",
    "history",
    "load",
    "ops",
    "profile",
    "read_perf_stat",
    "region",
    "stat",
    "sweep",
]


def __getattr__(name: str) -> "Any":
    """Loaded on first use: on a board the measuring core runs alone, without the libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'perfkit' has no attribute {name!r}")
    if name == "region":  # a script that is being measured must not pay for the rest
        from perfkit.worker.regions import region

        globals()[name] = region
        return region
    from perfkit import _api

    return getattr(_api, name)


def __dir__() -> list[str]:
    return __all__
