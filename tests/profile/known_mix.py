"""A workload, and a program, that runs a hand-assembled loop with three vector instructions in ten."""

import ctypes
import mmap
import os
import struct

_VSETVLI, _VADD, _ADDI = 0x0D0072D7, 0x022180D7, 0x00130313
LOOPS = {
    # vsetvli | vadd.vv three times, among five addi | addi a0, a0, -1 | bnez | ret
    "riscv64": struct.pack(
        "<12I", _VSETVLI, *[_VADD, _ADDI] * 3, _ADDI, _ADDI, 0xFFF50513, 0xFC051EE3, 0x00008067
    ),
    # A real core's samples go by time, not by instruction, so here they are all of one kind.
    # 200 mulps, or 200 mulss | dec rdi | jnz | ret
    "x86_64": b"\x0f\x59\xc0" * 200 + b"\x48\xff\xcf\x0f\x85" + struct.pack("<i", -609) + b"\xc3",
    "scalar": b"\xf3\x0f\x59\xc0" * 200 + b"\x48\xff\xcf\x0f\x85" + struct.pack("<i", -809) + b"\xc3",
}


def build(config=None):
    code = LOOPS[os.environ.get("LOOP", os.uname().machine)]
    memory = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    memory.write(code)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    assert not ctypes.CDLL(None).mprotect(
        ctypes.c_void_p(address), len(code), mmap.PROT_READ | mmap.PROT_EXEC
    )
    loop, turns = ctypes.CFUNCTYPE(None, ctypes.c_long)(address), 300_000_000 // len(code) ** 2 * 20
    return lambda memory=memory: loop(turns)


if __name__ == "__main__":
    step = build()
    for _ in range(int(os.environ.get("STEPS", "100"))):
        step()
