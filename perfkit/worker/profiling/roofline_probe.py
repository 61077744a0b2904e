"""The CPU's peak rates, measured without torch, a BLAS or a compiler.

It is run as a program, `python roofline_probe.py THREADS BUFFER_BYTES`, so that an instruction which the
CPU only claims to have ends the probe and not the worker. It writes one JSON line for each rate, and
one before each loop that it tries.

A loop is a function `lanes = loop(rounds)`. Each round has ACCUMULATORS independent fp32 multiply-adds on
registers, which is enough to fill two pipelines of latency six.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import mmap
import os
import struct
import sys
import threading
import time
from typing import Any, Callable, Iterator, NamedTuple

ACCUMULATORS = 12
_WINDOW_S = 0.004  # short enough to fit between two of another process's turns
_WINDOWS = 12
_COPIES = 4
_AT_HWCAP = 16


def _x86(prefix: Callable[[int], list[int]], lanes: int) -> bytes:
    body = b"".join(  # vfmadd231ps n, 0, 0
        bytes([*prefix(0x80 if n < 8 else 0), 0xB8, 0xC0 | (n & 7) << 3]) for n in range(1, ACCUMULATORS + 1)
    )
    body += b"\x48\xff\xcf\x0f\x85"  # dec rdi; jnz
    body += struct.pack("<i", -len(body) - 4)
    # vzeroall; the loop; vzeroupper; mov eax, lanes; ret
    return b"\xc5\xfc\x77" + body + b"\xc5\xf8\x77\xb8" + struct.pack("<I", lanes) + b"\xc3"


def _words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _neon() -> bytes:
    registers = range(16, 16 + ACCUMULATORS)
    return _words(
        *(0x4F000400 | n for n in (0, *registers)),  # movi n.4s, 0
        *(0x4E20CC00 | n for n in registers),  # fmla n.4s, v0.4s, v0.4s
        0xF1000400,  # subs x0, x0, 1
        0x54000001 | (-(ACCUMULATORS + 1) & 0x7FFFF) << 5,  # b.ne
        0xD2800080,  # mov x0, 4
        0xD65F03C0,  # ret
    )


def _riscv(set_up: list[int], body: list[int]) -> bytes:
    """`set_up` leaves the number of lanes in a1."""
    back = -4 * (len(body) + 1)
    branch = 0x80051063 | (back >> 5 & 0x3F) << 25 | (back >> 1 & 0xF) << 8 | (back >> 11 & 1) << 7
    return _words(*set_up, *body, 0xFFF50513, branch, 0x00058513, 0x00008067)  # a0 -= 1; bnez; mv a0, a1; ret


def _riscv_scalar() -> bytes:
    registers = (1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14)  # none that a callee must save
    clear = [0xF0000053 | n << 7 for n in (0, *registers)]  # fmv.w.x n, zero
    return _riscv([0x00100593, *clear], [0x43 | n << 27 | n << 7 for n in registers])  # li a1, 1; fmadd.s


def _riscv_vector() -> bytes:
    registers = range(2, 2 + 2 * ACCUMULATORS, 2)
    clear = [0x5E003057 | n << 7 for n in (0, *registers)]  # vmv.v.i n, 0
    # vsetvli a1, zero, e32, m2, ta, ma; vfmacc.vv n, v0, v0
    return _riscv([0x0D1075D7, *clear], [0xB2001057 | n << 7 for n in registers])


def loops(machine: str) -> Iterator[tuple[str, bytes]]:
    """The safest first."""
    if machine == "x86_64":
        with open("/proc/cpuinfo") as file:
            flags = next((line.split() for line in file if line.startswith("flags")), [])
        if "fma" in flags:
            yield "AVX", _x86(lambda low: [0xC4, low | 0x62, 0x7D], 8)
        if "avx512f" in flags:
            yield "AVX-512", _x86(lambda low: [0x62, low | 0x72, 0x7D, 0x48], 16)
    elif machine == "aarch64":
        yield "NEON", _neon()
    elif machine == "riscv64":
        yield "scalar", _riscv_scalar()
        if ctypes.CDLL(None).getauxval(_AT_HWCAP) >> (ord("V") - ord("A")) & 1:
            yield "RVV", _riscv_vector()


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class _Tries(NamedTuple):
    wall_s: list[float]  # from the first thread's start to the last one's end
    cpu_s: list[float]  # of the thread that took longest


def _timed(work: Callable[[int], Any], threads: int, tries: int) -> _Tries:
    """ctypes lets go of the GIL during a call, so the threads do run at once."""
    barrier = threading.Barrier(threads)
    spans: list[list[tuple[float, float, float]]] = [[] for _ in range(tries)]

    def take_part(number: int) -> None:
        for span in spans:
            barrier.wait()
            cpu_before, started = time.thread_time(), time.perf_counter()
            work(number)
            span.append((started, time.perf_counter(), time.thread_time() - cpu_before))

    pool = [threading.Thread(target=take_part, args=(number,)) for number in range(threads)]
    for thread in pool:
        thread.start()
    for thread in pool:
        thread.join()
    columns = [list(zip(*span)) for span in spans]
    return _Tries([max(ends) - min(starts) for starts, ends, _ in columns], [max(cpu) for *_, cpu in columns])


def _flops_per_second(code: bytes, threads: int) -> float:
    # Mapping a file makes Linux bring the instruction cache up to date, which a plain write would not.
    libc = ctypes.CDLL(None)
    fd = libc.memfd_create(b"loop", 0)  # conda's Python lacks os.memfd_create
    os.write(fd, code)
    libc.mmap.restype = ctypes.c_ssize_t
    protection = mmap.PROT_READ | mmap.PROT_EXEC
    address = libc.mmap(None, ctypes.c_size_t(len(code)), protection, mmap.MAP_PRIVATE, fd, ctypes.c_long(0))
    if address == -1:
        raise OSError("this system lets no code be mapped")
    loop = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(address)
    rounds = 1000

    def work(_: int) -> None:
        loop(rounds)

    # Waking more threads takes longer, so their window is wider.
    while min(_timed(work, 1, 2).cpu_s) < _WINDOW_S * threads**0.5 / 2:
        rounds *= 2
    tries = _timed(work, threads, _WINDOWS)
    # CPU time hides two threads sharing a core, so it serves only when no try had the CPUs to itself.
    undisturbed = [wall_s for wall_s, cpu_s in zip(*tries) if wall_s < 1.5 * cpu_s]
    seconds = min(undisturbed or tries.cpu_s)
    return float(2 * ACCUMULATORS * loop(1) * rounds * threads / seconds)


def _bytes_per_second(buffer_bytes: int, threads: int) -> float:
    with mmap.mmap(-1, 2 * buffer_bytes, flags=mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        start, part = _address(memory), buffer_bytes // threads // 4096 * 4096
        # Pages that were never written are all the same page of zeros, which would sit in the cache.
        _timed(lambda n: ctypes.memset(start + 2 * n * part, 1, 2 * part), threads, 1)

        def copy(number: int) -> None:
            source = start + 2 * number * part
            ctypes.memmove(source + part, source, part)

        # A copy outlasts a turn on a busy CPU, so the wall clock would count other processes' turns.
        seconds = min(_timed(copy, threads, _COPIES).cpu_s)
    return 2 * part * threads / seconds


def _tell(quantity: str, per_second: float, source: str) -> None:
    os.write(1, json.dumps([quantity, per_second, source]).encode() + b"\n")


def _main(threads: int, buffer_bytes: int, *cpus: int) -> None:
    if cpus:
        os.sched_setaffinity(0, cpus)
    _tell("bandwidth", _bytes_per_second(buffer_bytes, threads), "the C library's memcpy")
    for name, code in loops(os.uname().machine):
        _tell("trying", 0, name)
        _tell("compute", _flops_per_second(code, threads), f"a loop of {name} multiply-adds")


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
