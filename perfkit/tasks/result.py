"""What a task gives back."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perfkit.record.run import Record
    from perfkit.render.document import Document


class Status(enum.IntEnum):
    """The values are the command line's exit statuses."""

    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    INTERRUPTED = 130


@dataclass(frozen=True)
class Result:
    document: "Document | None" = None
    status: Status = Status.OK
    records: Sequence["Record"] = ()
    text: str = ""  # for scripts to read, so no format may wrap it
    notes: Sequence[str] = ()  # such as where the files are
    warnings: Sequence[str] = ()  # of what is missing or went wrong


class ReadyToDetach(Exception):
    """The plan is sound, and `--detach` asks for it to be carried out by another process."""

    def __init__(self, out: str) -> None:
        self.out = out
