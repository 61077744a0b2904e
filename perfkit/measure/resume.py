"""What an output folder already holds of a plan."""

import contextlib
from collections import defaultdict
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.measure.journal import Journal, journals_in
from perfkit.measure.plan import Plan
from perfkit.measure.prepare import Prepared
from perfkit.record.reading import holds_records, records_in
from perfkit.record.run import Record


class Earlier:
    def __init__(self, plan: Plan, host: str) -> None:
        self._plan = plan
        self._host = host
        self._records: dict[str, list[tuple[Record, Path]]] = defaultdict(list)
        self._journals: dict[str, list[Journal]] = defaultdict(list)
        if not plan.resume:
            return
        for path in sorted(Path(plan.out).glob("*.json")):
            with contextlib.suppress(OSError, UnicodeError, PerfkitError):
                text = "" if path.stem == "latest" else path.read_text(encoding="utf-8")
                for record in records_in(text, str(path)) if holds_records(text) else ():
                    self._records[record.key].append((record, path))
        for journal in journals_in(Path(plan.out)):
            if journal.header.resumable:
                self._journals[journal.header.record.key].append(journal)

    def finished(self, key: str, prepared: Prepared) -> Path | None:
        kept = ("ok",) if self._plan.retry_failed else ("ok", "failed", "skipped")
        matches = [
            (record.started, path)
            for record, path in self._records[key]
            if record.status in kept and self._still_holds(record, prepared)
        ]
        return max(matches)[1] if matches else None

    def take_journal(self, key: str, prepared: Prepared) -> Journal | None:
        """The journal to go on with. Those of the case that are spent or outdated are removed."""
        saved = {record.run for record, _ in self._records[key]}
        taken = None
        for journal in self._journals.pop(key, []):
            record = journal.header.record
            ours = record.machine.host == self._host
            if ours and taken is None and record.run not in saved and self._still_holds(record, prepared):
                taken = journal
                journal.drop_unfinished()
            elif ours or self._plan.any_host:
                journal.remove()  # in a pool too: one record's processes come from one machine
        return taken

    def _still_holds(self, record: Record, prepared: Prepared) -> bool:
        if record.built.digest != (prepared.source.digest if prepared.source else ""):
            return False
        if record.machine.host != self._host:
            return self._plan.any_host
        return record.software.torch_stamp == (
            prepared.interpreter.torch_stamp if prepared.interpreter else ""
        )
