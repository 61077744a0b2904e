"""Lists of CPUs, as the kernel and `--cpus` write them."""

import re

from perfkit.errors import PerfkitError


def parse_cpus(text: str) -> set[int]:
    cpus: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part.strip())
        members = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not members:
            raise PerfkitError(f"--cpus {text} is not a list of CPUs. Write it as 0, 0-3 or 0,2.")
        cpus.update(members)
    return cpus
