"""Replacing a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import tempfile
from typing import Iterator

from .errors import Refused


@contextlib.contextmanager
def replacing(path: str, draft_name: str = "draft") -> Iterator[str]:
    """Gives a path to write, which then takes the place of `path`. A failure leaves `path` as it was."""
    try:
        with tempfile.TemporaryDirectory(prefix=".perfkit-", dir=os.path.dirname(path) or ".") as folder:
            draft = os.path.join(folder, draft_name)
            yield draft
            with open(draft, "rb") as file:
                os.fsync(file.fileno())
            os.replace(draft, path)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
