"""The measuring core as one file."""

import functools
import hashlib
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_PARTS = (
    "_version.py",
    "atomic.py",
    "errors.py",
    "programs.py",
    "_vendor",
    "record",
    "perf",
    "measure",
    "worker",
    "remote",
)
_SUFFIXES = (".py", ".toml")


@dataclass(frozen=True)
class Bundle:
    digest: str
    zipped: bytes


@functools.cache
def bundle() -> Bundle:
    # The real __init__.py is the Python API, which needs more than the core.
    contents = {"perfkit/__init__.py": b""}
    for part in _PARTS:
        for path in (_PACKAGE / part, *sorted((_PACKAGE / part).rglob("*"))):
            if path.suffix in _SUFFIXES:
                contents[f"perfkit/{path.relative_to(_PACKAGE).as_posix()}"] = path.read_bytes()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return Bundle(hashlib.sha256(packed.getvalue()).hexdigest()[:16], packed.getvalue())
