"""The laptop's side of all that is said to a board, from one ssh session to the next."""

import contextlib
import dataclasses
import os
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.measure.execute import Outcome
from perfkit.measure.progress import Observer, Progress
from perfkit.record.codec import decode, encode
from perfkit.record.reading import records_in
from perfkit.remote.board.store import KEPT
from perfkit.remote.preflight import TORCH_ADVICE, lacked_torch
from perfkit.remote.ssh.host_labels import HostLabels
from perfkit.remote.ssh.local_records import LocalRecords
from perfkit.remote.ssh.transfer import Transfer, Translation
from perfkit.remote.wire import Message, Wire

_MOST_IDLE_STARTS = 3  # a case that brings the board down would do so for ever
_LARGE_BYTES = 1 << 20


class Client:
    """Each kind of message has a method, `_on_KIND`. One that raises EOFError hangs up."""

    def __init__(
        self, host: str, transfer: Transfer, labels: HostLabels, observer: Observer, *, stop: bool
    ) -> None:
        self.running = False  # as far as we know, the job is going on there
        self.result: Message | None = None  # heard from the supervisor, and not yet collected
        self.outcome: Outcome | None = None
        self._host = host
        self._transfer = transfer
        self._labels = labels
        self._observer = observer
        self._stop = stop
        self._records = LocalRecords(Path(transfer.plan.out))
        self._translation = Translation(transfer, "")
        self._token, self._seen = "", 0  # which start of the job we follow, and how far
        self._idle_starts = 0

    @property
    def followed(self) -> bool:
        """Whether the job there is one that this command started or rejoined."""
        return bool(self._token or self._idle_starts)

    def open(self, wire: Wire) -> None:
        job, have = self._transfer.job_name(self._host), list(self._records.received)
        with contextlib.suppress(EOFError):  # the board's next message says why it hung up
            wire.send(
                "join",
                job=job,
                stop=self._stop,
                have=have,
                token=self._token,
                seen=self._seen,
                ask_name=self._labels.may_clash,
            )

    def hear(self, message: Message, wire: Wire) -> None:
        if "name" in message:
            self._labels.tell(self._host, message["name"])
        getattr(self, f"_on_{message['kind']}")(message, wire)
        self._seen = message.get("number", self._seen)

    def failed(self, problem: str) -> Outcome:
        problem = f"{self._host}: {self._translation.text_here(problem)}"
        return Outcome(tuple(self._records.received.values()), problems=(problem,))

    def interrupted(self) -> Outcome:
        return Outcome(tuple(self._records.received.values()), interrupted=True)

    def without_link(self, cause: str) -> Outcome:
        if self.result and self.result["interrupted"]:
            return self.failed(
                "The run was stopped, and the board no longer answers. Run the same command again."
            )
        if self.result and not self._transfer.outputs:
            self._observer.notice(
                "The link dropped at the very end: the same command will collect this run again."
            )
            return self._outcome_of(self.result)
        rejoin = "The same command rejoins the run, or collects what it finished."
        return self.failed(f"The link was lost. {cause} {rejoin}" if self.followed else cause)

    def _on_hello(self, message: Message, _: Wire) -> None:
        self._translation = Translation(self._transfer, message["folder"])

    def _on_unwritable(self, message: Message, _: Wire) -> None:
        raise PerfkitError(
            f"Cannot write to {message['folder']} there: {message['cause']}. If its disk is full, free some "
            "space; or set PERFKIT_CACHE there to another folder."
        )

    def _on_idle(self, _: Message, wire: Wire) -> None:
        self.running = False
        if self.outcome is None and self.result:  # another command collected it as well
            self.outcome = self._outcome_of(self.result)
        if self.outcome:
            raise EOFError
        plan = self._transfer.plan
        if self._stop:
            raise PerfkitError("No run of this command is going there, so there is nothing to stop.")
        if (self._token and not plan.resume) or self._idle_starts >= _MOST_IDLE_STARTS:
            again = "resumes" if plan.resume else "measures again"
            raise PerfkitError(f"The run was lost: the board may have restarted. The same command {again}.")
        self._idle_starts += 1
        there = self._translation.plan
        if label := self._labels.label(self._host):
            self._observer.notice(
                f"Another of these boards has the same name, so this one's records say {label}."
            )
            there = dataclasses.replace(there, method=dataclasses.replace(there.method, label=label))
        wire.send(
            "start",
            plan=encode(there),
            resume=plan.resume,
            stamp=self._transfer.stamp,
            files=[
                {"place": p.place, "digest": p.digest, "size_bytes": p.size_bytes}
                for p in self._transfer.uploads
            ],
            outputs=list(self._transfer.outputs),
            kept=self._records.stubs(self._translation.keys_there) if plan.resume else {},
        )

    def _on_need(self, message: Message, wire: Wire) -> None:
        by_digest = {upload.digest: upload for upload in self._transfer.uploads}
        uploads = [by_digest[digest] for digest in message["digests"]]
        if (size_bytes := sum(upload.size_bytes for upload in uploads)) >= _LARGE_BYTES:
            self._observer.notice(f"Sending {size_bytes / 2**20:.1f} MiB of files.")
        with contextlib.suppress(EOFError):  # the board's next message says why it hung up
            for upload in uploads:
                with open(upload.path, "rb") as file:
                    wire.write_from(file, upload.size_bytes)

    def _on_changed(self, message: Message, _: Wire) -> None:
        path = next(upload.path for upload in self._transfer.uploads if upload.digest == message["digest"])
        raise PerfkitError(f"{path} changed while it was being sent. Run the command again.")

    def _on_running(self, message: Message, _: Wire) -> None:
        self.running = True
        if message["stamp"] != self._transfer.stamp and not self._stop:
            raise PerfkitError(
                "This command is still running there, with files that have changed here since. "
                "Wait for it, or add --stop to end it."
            )
        if self._stop:
            self._observer.notice("Stopping the run.")
        elif self.result is None and (message["token"] == self._token or not self.followed):
            self._observer.notice("Rejoined the run.")
        if message["token"] != self._token:
            self._token, self._seen = message["token"], 0

    def _on_progress(self, message: Message, _: Wire) -> None:
        progress, age_s = decode(Progress, message["progress"]), message["age_s"]
        self._observer.progress(
            dataclasses.replace(
                progress,
                title=self._translation.text_here(progress.title),
                elapsed_s=progress.elapsed_s + age_s,
                left_s=None if progress.left_s is None else max(0, progress.left_s - age_s),
            )
        )

    def _on_output(self, message: Message, _: Wire) -> None:
        self._observer.output(self._translation.text_here(message["text"]))

    def _on_notice(self, message: Message, _: Wire) -> None:
        self._observer.notice(self._translation.text_here(message["message"]))

    def _on_record(self, message: Message, _: Wire) -> None:
        for record in records_in(message["text"], f"A record from {self._host}"):
            self._idle_starts = min(self._idle_starts, 1)
            self._observer.saved(self._records.add(self._translation.record_here(record)))
            if lacked_torch(record):
                self._observer.notice(f"The workload needs torch, and found none. {TORCH_ADVICE}")

    def _on_file(self, message: Message, wire: Wire) -> None:
        place = message["place"]
        if place not in self._transfer.outputs:
            with open(os.devnull, "wb") as nowhere:
                wire.read_into(nowhere, message["size_bytes"])
            return
        path = Path(self._transfer.outputs[place])
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            with open(partial, "wb") as file:
                wire.read_into(file, message["size_bytes"])
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _on_finished(self, message: Message, _: Wire) -> None:
        self.result, self.running = message["result"], False
        raise EOFError  # the next session fetches the outputs, and tidies up

    def _on_ended(self, message: Message, wire: Wire) -> None:
        result, self.result = message["result"] or self.result, None
        plan, ours = self._transfer.plan, self.followed
        current = message["stamp"] == self._transfer.stamp
        if plan.resume:
            self._records.stubs(self._translation.keys_there)  # to find the records that it kept
        whole = result and not result["error"] and all(self._records.find(stem) for stem in _stems(result))
        if result is None and (self._stop or (ours and (message["log"] or not plan.resume))):
            said = "".join(f" It said: {line}" for line in message["log"].strip().splitlines()[-1:])
            self.outcome = self.failed(f"The supervisor was killed, or the board restarted.{said}")
        elif result and (self._stop or (ours and (whole or result["error"] or not plan.resume))):
            self.outcome = self._outcome_of(result)
        elif result and whole and current and not result["interrupted"]:
            self._observer.notice("Collected the run, which had finished.")
            self.outcome = self._outcome_of(result)
        else:
            why = "did not finish" if current else "had other files"
            then = "Resuming" if plan.resume else "What it measured is kept. Measuring again"
            self._observer.notice(f"The earlier run of this command {why}. {then}.")
        wire.send("forget")

    def _outcome_of(self, result: Message) -> Outcome:
        if result["error"]:
            return self.failed(result["error"])
        paths = tuple(path for stem in _stems(result) if (path := self._records.find(stem)))
        if result["interrupted"]:
            self._observer.notice("The run was stopped.")
        return Outcome(paths, interrupted=result["interrupted"])


def _stems(result: Message) -> list[str]:
    return [os.path.basename(path).removesuffix(KEPT).removesuffix(".json") for path in result["paths"]]
