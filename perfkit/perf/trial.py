"""One short `perf stat`, to see what it makes of some events."""

import errno
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from perfkit import programs
from perfkit._vendor.perf_stat_parser import ParseError, Row, parse
from perfkit.perf.binary import Perf, environment

SEPARATOR = ";"  # perf does not quote the commas in raw events

_ATTR_FIELDS = "type|config|config1|config2|exclude_user|exclude_kernel|exclude_hv|exclude_guest"
_ATTR_FIELD = re.compile(rf"^\s+(?:\{{ \w+, )?({_ATTR_FIELDS})(?: \}})?\s+(0x[0-9a-f]+|\d+)", re.MULTILINE)
_OPENED = re.compile(r"^sys_perf_event_open: .* = \d+$", re.MULTILINE)


@dataclass(frozen=True)
class Trial:
    rows: tuple[Row, ...]
    said: str  # perf's standard error

    @property
    def unknown_name(self) -> bool:
        pattern = "event syntax error|invalid or unsupported event|unknown tracepoint|Bad event"
        return not self.rows and re.search(pattern, self.said) is not None

    @property
    def forbidden(self) -> bool:
        pattern = "permission|is limited|perf_event_paranoid|not permitted"
        return not self.rows and re.search(pattern, self.said, re.IGNORECASE) is not None

    @property
    def found_invalid(self) -> bool:
        """With -vv: the last try met EINVAL, as a refused filter does. An absent event is ENOENT."""
        errors = re.findall(r"sys_perf_event_open failed, error (-\d+)", self.said)
        return errors[-1:] == [f"-{errno.EINVAL}"] and all(row.value is None for row in self.rows)

    @property
    def complaint(self) -> str:
        lines = [line.strip() for line in self.said.splitlines() if line.strip() not in ("", "Error:")]
        return lines[0][:200] if lines else "it printed no counts"

    def encodings(self) -> tuple[dict[str, int], ...]:
        """What `-vv` showed of the events that opened. It repeats on retries, and omits zeros."""
        found: list[dict[str, int]] = []
        for block in self.said.split("perf_event_attr:")[1:]:
            fields = {name: int(value, 0) for name, value in _ATTR_FIELD.findall(block)}
            # On a hybrid machine perf first opens cycles on itself, to test the kernel.
            if "enable_on_exec" in block and _OPENED.search(block) and fields not in found:
                found.append(fields)
        return tuple(found)


def parse_rows(text: str) -> tuple[Row, ...]:
    try:
        return tuple(parse(text, separator=SEPARATOR, decimal=".").rows)
    except ParseError:
        return ()


def run_trial(perf: Perf, events: Sequence[str], cpus: set[int] | None, *, verbose: bool = False) -> Trial:
    workload = [true] if (true := shutil.which("true")) else [sys.executable, "-ISc", ""]
    options = [word for event in events for word in ("-e", event)]
    # With -vv the counts must have a stream of their own.
    command = [perf.path, "stat", "-x", SEPARATOR, "--log-fd", "1", *(["-vv"] if verbose else []), *options]
    try:
        done = programs.run(
            [*command, "--", *workload],
            env=environment(),
            timeout=120,
            start_new_session=True,  # so that Ctrl-C cannot pass for an event that does not count
            preexec_fn=functools.partial(os.sched_setaffinity, 0, cpus) if cpus else None,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Trial((), str(error))
    lines = [line for line in done.stdout.decode(errors="replace").splitlines() if SEPARATOR in line]
    return Trial(parse_rows("\n".join(lines) + "\n"), done.stderr.decode(errors="replace"))
