"""Loops whose instructions are known, as machine code, since a board may have no compiler."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import struct
from typing import Callable, Iterator, NamedTuple


class _Code(NamedTuple):
    countdown: bytes  # two instructions: take 1 from the first argument, and branch back unless it is 0
    next_page: bytes  # jump to the same place in the next page
    leave: bytes


def _words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


_PAGE = mmap.PAGESIZE
_CODE = {
    # dec rdi; jnz | jmp | ret
    "x86_64": _Code(bytes.fromhex("48ffcf75fb"), b"\xe9" + _words(_PAGE - 5), b"\xc3"),
    # subs x0, x0, 1; b.ne | b | ret
    "aarch64": _Code(_words(0xF1000400, 0x54FFFFE1), _words(0x14000000 | _PAGE >> 2), _words(0xD65F03C0)),
    # addi a0, a0, -1; bnez | j | ret
    "riscv64": _Code(_words(0xFFF50513, 0xFE051EE3), _words(0x6F | _PAGE), _words(0x00008067)),
}
INSTRUCTIONS_PER_TURN = 2


def countdown() -> contextlib.AbstractContextManager[Callable[[int], None]]:
    """A function that turns as often as its argument says."""
    code = _own_code()
    return _callable(code.countdown + code.leave)


def page_hops(pages: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    """A function that runs one instruction in each of so many pages."""
    code = _own_code()
    return _callable(code.next_page.ljust(_PAGE, b"\0") * (pages - 1) + code.leave)


def _own_code() -> _Code:
    # A 32-bit Python on a 64-bit kernel would take the wrong code.
    if os.uname().machine not in _CODE or ctypes.sizeof(ctypes.c_void_p) != 8:
        raise OSError(f"no loop is written for this {os.uname().machine} Python")
    return _CODE[os.uname().machine]


@contextlib.contextmanager
def _callable(code: bytes) -> Iterator[Callable[[int], None]]:
    with mmap.mmap(-1, len(code), flags=mmap.MAP_PRIVATE) as region:
        region.write(code)
        address = ctypes.addressof(ctypes.c_char.from_buffer(region))
        # Making a written page executable is also what has the kernel flush the instruction cache.
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.mprotect(
            ctypes.c_void_p(address), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC
        ):
            raise OSError(ctypes.get_errno(), "memory may not be made executable")
        yield ctypes.CFUNCTYPE(None, ctypes.c_long)(address)
