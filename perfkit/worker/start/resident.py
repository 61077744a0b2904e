"""What this process has in memory, by the kernel's accounts."""

from __future__ import annotations

import os

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PAGES_AT_ONCE = 1 << 16
# The top byte of an entry of /proc/self/pagemap has bit 7 for a present page, and bit 5 for a file's.
_ABSENT, _ANONYMOUS, _FILE = range(3)
_PAGE_STATES = bytes(_ABSENT if top < 0x80 else _FILE if top & 0x20 else _ANONYMOUS for top in range(256))


def anonymous_bytes() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as file:
        _, resident, shared, *_ = file.read(256).split()
    return (int(resident) - int(shared)) * _PAGE_BYTES


def resident_now() -> dict[str, int]:
    with open("/proc/self/status", "rb") as file:
        sizes = {line.split()[0]: int(line.split()[1]) * 1024 for line in file if line.endswith(b" kB\n")}
    return {"rss_bytes": sizes.get(b"VmRSS:", 0), "file_bytes": sizes.get(b"RssFile:", 0)}


def resident_part(address: int, size: int) -> tuple[int, int]:
    """The bytes of a block that are in memory, and those of them that a file backs.

    A kernel that does not tell gives the whole block, with no file.
    """
    first, end = address // _PAGE_BYTES, (address + size - 1) // _PAGE_BYTES + 1
    anonymous = backed = 0
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as file:
            file.seek(8 * first)
            for start in range(first, end, _PAGES_AT_ONCE):
                states = file.read(8 * min(_PAGES_AT_ONCE, end - start))[7::8].translate(_PAGE_STATES)
                anonymous, backed = anonymous + states.count(_ANONYMOUS), backed + states.count(_FILE)
    except OSError:
        return size, 0
    return size * (anonymous + backed) // (end - first), size * backed // (end - first)
