"""Loops whose instructions are known, as machine code, since a board may have no compiler."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import struct
from typing import Any, Callable, Iterator, NamedTuple


class _Code(NamedTuple):
    countdown: bytes  # two instructions: take 1 from the first argument, and branch back unless it is 0
    next_page: bytes  # jump to the same place in the next page
    leave: bytes
    # These two take (turns, mask, multiplier, address). Each turn makes a random number, and masks it.
    walk: bytes  # load from the address plus that number; the next number waits for the load
    coin: bytes  # skip three instructions if it is 0


def _words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


_PAGE = mmap.PAGESIZE
# mov rax, rdx; then the turn: imul rax, rdx; mov r8, rax; shr r8, 32; and r8, rsi
_X86_RANDOM = bytes.fromhex("4889d0 480fafc2 4989c0 49c1e820 4921f0")
_ARM_RANDOM = _words(0xAA0203E4, 0x9B027C84, 0x8A448025)  # mov x4, x2; mul x4, x4, x2; and x5, x1, x4 >> 32
# mv a4, a2; mul a4, a4, a2; srli a5, a4, 32; and a5, a5, a1
_RISCV_RANDOM = _words(0x00060713, 0x02C70733, 0x02075793, 0x00B7F7B3)
_CODE = {
    "x86_64": _Code(
        countdown=bytes.fromhex("48ffcf75fb"),  # dec rdi; jnz
        next_page=b"\xe9" + _words(_PAGE - 5),
        leave=b"\xc3",
        walk=_X86_RANDOM + bytes.fromhex("4a030401 48ffcf 75e9"),  # add rax, [rcx + r8]; dec; jnz
        coin=_X86_RANDOM + bytes.fromhex("7403 909090 48ffcf 75e8"),  # jz; nops; dec; jnz
    ),
    "aarch64": _Code(
        countdown=_words(0xF1000400, 0x54FFFFE1),  # subs x0, x0, 1; b.ne
        next_page=_words(0x14000000 | _PAGE >> 2),
        leave=_words(0xD65F03C0),
        walk=_ARM_RANDOM + _words(0xF8656865, 0x8B050084, 0xF1000400, 0x54FFFF61),  # ldr; add; subs; b.ne
        coin=_ARM_RANDOM + _words(0xB4000085, *[0xD503201F] * 3, 0xF1000400, 0x54FFFF21),  # cbz; nops; ...
    ),
    "riscv64": _Code(
        countdown=_words(0xFFF50513, 0xFE051EE3),  # addi a0, a0, -1; bnez
        next_page=_words(0x6F | _PAGE),
        leave=_words(0x00008067),
        # add a5, a5, a3; ld a5, (a5); add a4, a4, a5; addi; bnez
        walk=_RISCV_RANDOM + _words(0x00D787B3, 0x0007B783, 0x00F70733, 0xFFF50513, 0xFE0512E3),
        coin=_RISCV_RANDOM + _words(0x00078863, *[0x13] * 3, 0xFFF50513, 0xFE0510E3),  # beqz; nops; ...
    ),
}
# Each returns the bits in a vector register, or 0 where the CPU turns the request down.
_VECTOR_TRIALS = {
    "x86_64": {  # vpaddd; vzeroupper; mov eax, bits
        "AVX2": bytes.fromhex("c5fdfec0 c5f877 b800010000"),
        "AVX-512": bytes.fromhex("62f17d48fec0 c5f877 b800020000"),
    },
    "aarch64": {"NEON": _words(0x4E20D400, 0xD2801000), "SVE": _words(0x04BF5100)},  # fadd; mov | rdvl x0, 8
    "riscv64": {
        "RVV": _words(0x00007557, 0x00351513),  # vsetvli a0, zero, e8, m1, which the draft has too; slli
        "RVV 1.0": _words(0x0C007557, 0x00351513),  # the same with ta and ma, which the draft turns down
        "Zvfh": _words(0x0C807557, 0x022110D7, 0x00451513),  # the same with e16; vfadd.vv; slli
    },
}
INSTRUCTIONS_PER_TURN = 2


def countdown() -> contextlib.AbstractContextManager[Callable[[int], None]]:
    """A function that turns as often as its argument says."""
    code = _own_code()
    return loaded(code.countdown + code.leave)


def page_hops(pages: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    """A function that runs one instruction in each of so many pages."""
    code = _own_code()
    return loaded(code.next_page.ljust(_PAGE, b"\0") * (pages - 1) + code.leave)


def walk() -> contextlib.AbstractContextManager[Callable[[int, int, int, int], None]]:
    code = _own_code()
    return loaded(code.walk + code.leave)


def coin() -> contextlib.AbstractContextManager[Callable[[int, int, int], None]]:
    code = _own_code()
    return loaded(code.coin + code.leave)


def vector_trials() -> dict[str, bytes]:
    """Any of them may raise SIGILL. There are none for a Python for which no code is written."""
    try:
        leave = _own_code().leave
    except OSError:
        return {}
    return {name: code + leave for name, code in _VECTOR_TRIALS[os.uname().machine].items()}


def _own_code() -> _Code:
    # A 32-bit Python on a 64-bit kernel would take the wrong code.
    if os.uname().machine not in _CODE or ctypes.sizeof(ctypes.c_void_p) != 8:
        raise OSError(f"no loop is written for this {os.uname().machine} Python")
    return _CODE[os.uname().machine]


@contextlib.contextmanager
def loaded(code: bytes) -> Iterator[Callable[..., Any]]:
    """A function of up to four integers."""
    with mmap.mmap(-1, len(code), flags=mmap.MAP_PRIVATE) as region:
        region.write(code)
        address = ctypes.addressof(ctypes.c_char.from_buffer(region))
        # Making a written page executable is also what has the kernel flush the instruction cache.
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.mprotect(
            ctypes.c_void_p(address), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC
        ):
            raise OSError(ctypes.get_errno(), "memory may not be made executable")
        function = ctypes.CFUNCTYPE(ctypes.c_long, *[ctypes.c_long] * 4)(address)
        yield lambda a=0, b=0, c=0, d=0: function(a, b, c, d)
