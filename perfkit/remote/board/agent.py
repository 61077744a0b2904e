"""A board's side of one ssh session: it starts, rejoins or delivers a job, and then is gone."""

import contextlib
import fcntl
import json
import os
import shutil
import socket
import sys
from pathlib import Path

from perfkit.remote.board.control_socket import connect, listen
from perfkit.remote.board.store import KEPT, Files, Job, prune
from perfkit.remote.wire import Message, Wire

_SUPERVISE = (
    "import sys; sys.path.insert(0, sys.argv[1]); from perfkit.remote.board.supervisor import main; main()"
)


def serve(cache: str, bundle_folder: str) -> None:
    wire = Wire(sys.stdin.buffer, sys.stdout.buffer)
    with contextlib.suppress(EOFError):
        try:
            _Agent(Path(cache), Path(bundle_folder), wire).serve()
        except OSError as error:
            wire.send("unwritable", folder=cache, cause=error.strerror)


def _own_name() -> str:
    from perfkit.measure.machine import describe, gather

    return describe(gather(), None).host


class _Agent:
    def __init__(self, cache: Path, bundle_folder: Path, wire: Wire) -> None:
        self._cache = cache
        self._bundle_folder = bundle_folder
        self._wire = wire
        self._request = wire.receive()
        self._job = Job(cache / "jobs" / self._request["job"])

    def serve(self) -> None:
        self._wire.send("hello", folder=str(self._job.folder))
        if started := self._job.read("started"):
            if not self._job.read("result") and (supervisor := connect(started["door"])):
                os.nice(19)  # it may be measuring now
                self._hand_over(supervisor, started)
                return
            self._deliver(started)
        name = _own_name() if self._request["ask_name"] else ""
        self._wire.send("idle", name=name)
        order = self._wire.receive()
        self._fetch_files(order["files"])
        # Nothing under the lock waits for the link, so a session that hangs cannot hold up the next.
        lock = os.open(self._bundle_folder.parent, os.O_RDONLY)
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        started = self._job.read("started") or self._start(order, name)
        os.close(lock)
        if supervisor := connect(started["door"]):
            self._hand_over(supervisor, started)

    def _hand_over(self, supervisor: socket.socket, started: Message) -> None:
        """The supervisor gets this session's output, so that following it takes no process."""
        self._wire.send("running", stamp=started["stamp"], token=started["door"], name=started["name"])
        seen = self._request["seen"] if self._request["token"] == started["door"] else 0
        greeting = json.dumps({"seen": seen, "stop": self._request["stop"]}).encode()
        with contextlib.suppress(OSError):  # it has just ended, as the next session will find
            socket.send_fds(supervisor, [greeting], [sys.stdout.fileno()])
            if not Path(f"/proc/{os.getppid()}/comm").read_text().startswith("sshd"):
                # OpenSSH keeps a session until its output closes. Dropbear needs a process, however idle.
                os.dup2(supervisor.fileno(), 0)
                os.execvp("cat", ["cat"])

    def _deliver(self, started: Message) -> None:
        """Nothing is removed until the laptop says that it has it all."""
        job, result = self._job, self._job.read("result")
        if result is None and not started["resume"]:
            from perfkit.measure.recover import recover

            recover(job.out)
        rescued = [Path(path) for path in (result or {}).get("paths", ()) if not path.endswith(KEPT)]
        for path in dict.fromkeys([*job.records(), *rescued]):
            if path.stem not in self._request["have"] and path.exists():
                self._wire.send("record", text=path.read_text(encoding="utf-8"))
        for path in sorted((job.folder / "outputs").rglob("*")):
            if path.is_file():
                with open(path, "rb") as file:
                    size_bytes = path.stat().st_size
                    self._wire.send("file", place=str(path.relative_to(job.folder)), size_bytes=size_bytes)
                    self._wire.write_from(file, size_bytes)
        log = job.log.read_text(errors="replace")[-2000:] if job.log.exists() else ""
        self._wire.send("ended", result=result, stamp=started["stamp"], log=log)
        self._wire.receive()
        if job.read("started") == started:
            job.forget(keep_journals=started["resume"])

    def _fetch_files(self, listed: list[Message]) -> None:
        files = Files(self._cache / "files")
        sizes = {file["digest"]: file["size_bytes"] for file in listed if not files.has(file["digest"])}
        self._wire.send("need", digests=list(sizes))
        for digest, size_bytes in sizes.items():
            if not files.receive(digest, size_bytes, self._wire):
                self._wire.send("changed", digest=digest)
                raise EOFError

    def _start(self, order: Message, name: str) -> Message:
        import subprocess

        from perfkit.remote.logind import logout_warning

        job = self._job
        job.forget(keep_journals=order["resume"])
        job.out.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(job.folder / "outputs", ignore_errors=True)
        for file in order["files"]:
            Files(self._cache / "files").place(file["digest"], job.folder / file["place"])
        for place in order["outputs"]:
            (job.folder / place).parent.mkdir(parents=True)
        for stem, text in order["kept"].items():
            (job.out / f"{stem}{KEPT}").write_text(text, encoding="utf-8")
        prune(self._cache, self._bundle_folder)
        job.write("plan", order["plan"])
        token, listener = listen()
        started = {
            "door": token,
            "name": name,
            "stamp": order["stamp"],
            "resume": order["resume"],
            "core": self._bundle_folder.name,
        }
        with listener, open(job.log, "wb") as log:
            job.write("started", started)
            subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    _SUPERVISE,
                    self._bundle_folder,
                    job.folder,
                    str(listener.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        if warning := logout_warning():
            self._wire.send("notice", message=warning)
        return started
