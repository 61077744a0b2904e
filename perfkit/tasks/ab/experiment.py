"""The records of one `ab` or `bisect`, which outlive a kill so that the same command goes on from them."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from perfkit.atomic import write_atomically
from perfkit.measure.plan import Plan, case_key
from perfkit.measure.recover import recover
from perfkit.record.reading import saved_records
from perfkit.record.run import Record, RunStatus
from perfkit.record.storage import prepare_folder


class Experiment:
    """While it is unfinished, a file lists the runs that were in its folders before it began.

    Once it has finished, the same command measures afresh: the builds may have changed since.
    """

    def __init__(self, folders: Sequence[Path], plans: Sequence[Plan], hosts: object, command: str) -> None:
        keys = [case_key(case, plan.method) for plan in plans for case in plan.cases]
        self._folders = folders
        digest = hashlib.sha256(json.dumps([keys, hosts]).encode()).hexdigest()[:12]
        self._marker = Path(os.path.commonpath(folders), f".{command}-{digest}")
        for folder in self._folders:
            prepare_folder(folder)
            recover(folder)
        self.is_resumed = self._marker.exists()
        if not self.is_resumed:
            earlier = (record.run for folder in self._folders for record, _ in saved_records(folder))
            write_atomically(self._marker, "\n".join(earlier))
        self._earlier = set(self._marker.read_text(encoding="utf-8").splitlines())

    def kept(self, side: int, statuses: Sequence[RunStatus] = ("ok",)) -> list[Record]:
        """The whole processes that were measured since this command first began."""
        records = (record for record, _ in saved_records(self._folders[side]))
        return [r for r in records if r.status in statuses and r.run not in self._earlier]

    def finish(self) -> None:
        self._marker.unlink(missing_ok=True)
