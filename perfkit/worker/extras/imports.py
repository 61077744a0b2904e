"""Where the time to first batch went, from the clock that ran while it did.

The options are the worker's `StartWatch` and the workload's source.
The result's fields are those of `Imports` in record/start.py.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections import defaultdict
from typing import Any

from . import Context

_OURS = "_perfkit_worker"
_MOST_MODULES = 3000
_LEAST_FAILED_S = 0.001  # of an import that did not find its module, for a row


def run(context: Context) -> dict[str, Any]:
    watch, script = context.options["watch"], _script_module(context.options["source"])
    own: dict[str, float] = defaultdict(float)
    spans: dict[tuple[str, str, str], float] = defaultdict(float)
    for phase, totals in watch.seconds.items():
        for (module, activity), seconds in totals.items():
            # A user's file is run, not imported, so what is left of that phase is its own time.
            module = module.replace(_OURS, "perfkit.worker") or (script if phase == "import" else "")
            if module and (
                module in sys.modules or module == script or _is_ours(module) or seconds >= _LEAST_FAILED_S
            ):
                own[module] += seconds
                spans[phase, module.partition(".")[0], activity] += seconds
            elif activity:
                spans[phase, "", activity] += seconds
    return {
        "microseconds": _by_parent(own),
        "spans": [
            {"phase": phase, "package": package, "activity": activity, "seconds": round(seconds, 6)}
            for (phase, package, activity), seconds in _with_stdlib_as_one(spans, script).items()
        ],
        "script": script,
        "own_packages": sorted({name for _, name, _ in spans if name and (name == script or _is_own(name))}),
        "cost_s": round(watch.cost_s, 6),
        **watch.disk,
        **_bytecode(watch.clock.compiled_sources),
    }


def _script_module(source: dict[str, Any]) -> str:
    path = source["target"].rpartition(":")[0] if source["kind"] == "script" else ""
    return os.path.splitext(os.path.basename(path))[0].replace(".", "_")


def _is_ours(module: str) -> bool:
    return module.startswith("perfkit.worker")


def _by_parent(own: dict[str, float]) -> dict[str, dict[str, int]]:
    """Nested, so that a package's name is written once. Past the limit, the lightest are `package.*`."""
    nested: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for rank, module in enumerate(sorted(own, key=lambda name: -own[name])):
        parent, _, name = (module if rank < _MOST_MODULES else module.partition(".")[0] + ".*").rpartition(
            "."
        )
        nested[parent][name] += round(own[module] * 1e6)
    return nested


def _with_stdlib_as_one(
    spans: dict[tuple[str, str, str], float], script: str
) -> dict[tuple[str, str, str], float]:
    merged: dict[tuple[str, str, str], float] = defaultdict(float)
    for (phase, package, activity), seconds in spans.items():
        is_standard = package and package != script and _is_standard(package)
        merged[phase, "the standard library" if is_standard else package, activity] += seconds
    return merged


def _is_standard(package: str) -> bool:
    if package in sys.builtin_module_names:
        return True
    path = _file_of(package)
    return path.startswith(os.path.dirname(os.__file__) + os.sep) and "-packages" not in path


def _is_own(package: str) -> bool:
    path = _file_of(package)
    return bool(path) and "-packages" not in path and not _is_standard(package)


def _file_of(package: str) -> str:
    return str(getattr(sys.modules.get(package), "__dict__", {}).get("__file__") or "")


def _bytecode(sources: list[str]) -> dict[str, Any]:
    """Which of the sources that Python compiled it will have to compile again."""
    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    theirs = [path for path in sources if not path.startswith(ours) and os.path.isfile(path)]
    unsaved = [path for path in theirs if not _is_cached(path)]
    folders = [_import_folder(path) for path in unsaved]
    return {
        "compiled_sources": len(theirs),
        "unsaved_sources": len(unsaved),
        "unsaved_in": max(set(folders), key=folders.count, default=""),
        "writing_disabled": sys.dont_write_bytecode,
    }


def _is_cached(source: str) -> bool:
    """A .pyc file's header holds the time of its source, so a stale one is told from a fresh one."""
    try:
        with open(importlib.util.cache_from_source(source), "rb") as file:
            header = file.read(12)
    except OSError:
        return False
    stamp = (int(os.path.getmtime(source)) & 0xFFFFFFFF).to_bytes(4, "little")
    return header[:4] == importlib.util.MAGIC_NUMBER and (header[4:8] != bytes(4) or header[8:] == stamp)


def _import_folder(source: str) -> str:
    """The top package's folder, or that of a lone module."""
    folder = os.path.dirname(source)
    roots = [root for root in map(os.path.abspath, sys.path) if folder.startswith(root + os.sep)]
    root = max(roots, key=len, default=folder)
    if folder in sys.path or root == folder:
        return folder
    return os.path.join(root, os.path.relpath(folder, root).split(os.sep)[0])
