"""The modules beside a user's file that it imports, and so cannot run without."""

import ast
import logging
from collections.abc import Iterator
from pathlib import Path

_log = logging.getLogger(__name__)


def neighbours(script: Path) -> list[Path]:
    """A package comes whole, with its Python files only."""
    found, pending = {script}, [script]
    while pending:
        for name in _imported(pending.pop()):
            module = script.parent / f"{name}.py"
            package = script.parent / name
            paths = [module] if module.is_file() else _package_files(package, name)
            pending += [path for path in paths if path not in found]
            found.update(paths)
    return sorted(found - {script})


def _package_files(folder: Path, name: str) -> list[Path]:
    if (folder / "__init__.py").is_file():
        return [path for path in folder.rglob("*.py") if path.is_file()]
    # A plain folder loses to an installed package of its name, as a checkout of that library would.
    is_checkout = name == "torch" or any((folder / mark).exists() for mark in ("setup.py", "pyproject.toml"))
    return [] if is_checkout else [path for path in folder.rglob("*.py") if path.is_file()]


def _imported(path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        _log.debug("Cannot tell what %s imports: %s", path, error)
        return  # the board reports it, as it would for any workload
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
