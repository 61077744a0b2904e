"""A plan: all that one command measures. It is plain data, so it can be sent to a board."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field

from perfkit.record.case import Case, Method
from perfkit.record.codec import encode


@dataclass(frozen=True)
class Plan:
    cases: tuple[Case, ...]
    method: Method = field(default_factory=Method)
    out: str = "reports"
    resume: bool = False  # keep the cases that `out` holds finished, as a sweep does
    retry_failed: bool = False
    share_worker: bool = False  # cases that start alike run in one process, until it crashes
    any_host: bool = False  # for a pool of boards: a record from any of them finishes a case
    # Files that the method's extras or the cases' options name, spelled as they are there.
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


def case_key(case: Case, method: Method) -> str:
    """The same on every machine. A longer timeout or another label does not make a new case."""
    shaping = dataclasses.replace(method, timeout=None, label=None)
    return hashlib.sha256(json.dumps(encode([case, shaping]), sort_keys=True).encode()).hexdigest()[:16]
