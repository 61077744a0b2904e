"""What riscv_hwprobe says of the CPU, and which vector instructions really run."""

from __future__ import annotations

import ctypes
import faulthandler
import mmap
import os
import resource
import signal
import struct
from typing import Any

from .. import machine_code
from . import Context

_HWPROBE = 258
_KEY_EXTENSIONS, _KEY_MISALIGNED, _KEY_THEAD = 4, 5, 11
# Those of asm/hwprobe.h that matter to torch's kernels, by their bits.
_EXTENSIONS = {
    2: "V",
    3: "Zba",
    4: "Zbb",
    5: "Zbs",
    17: "Zvbb",
    27: "Zfh",
    30: "Zvfh",
    31: "Zvfhmin",
    53: "Zvfbfmin",
    54: "Zvfbfwma",
}
_MISALIGNED = {1: "emulated", 2: "slow", 3: "fast", 4: "unsupported"}


def run(context: Context) -> dict[str, Any]:
    trials = [{"name": name, **in_a_child(code)} for name, code in machine_code.vector_trials().items()]
    return {"trials": trials, "hwprobe": _hwprobe()}


def in_a_child(code: bytes) -> dict[str, Any]:
    """What the code returns, or the signal that it raises."""
    with machine_code.loaded(code) as function, mmap.mmap(-1, 8) as shared:
        child = os.fork()
        if child == 0:
            try:
                faulthandler.disable()
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                shared[:] = struct.pack("q", function())
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            return {"signal": signal.Signals(os.WTERMSIG(status)).name}
        return {"bits": struct.unpack("q", shared[:])[0]}


def _hwprobe() -> dict[str, Any] | None:
    """None before Linux 6.4. A key that the kernel does not know gets the value 0."""
    if os.uname().machine != "riscv64":
        return None
    pairs = (ctypes.c_int64 * 6)(_KEY_EXTENSIONS, 0, _KEY_MISALIGNED, 0, _KEY_THEAD, 0)
    if ctypes.CDLL(None).syscall(ctypes.c_long(_HWPROBE), pairs, *map(ctypes.c_long, (3, 0, 0, 0))):
        return None
    names = [name for bit, name in _EXTENSIONS.items() if pairs[1] >> bit & 1]
    return {
        "extensions": names + (["XTheadVector"] if pairs[5] & 1 else []),
        "misaligned": _MISALIGNED.get(pairs[3] & 7, ""),
    }
