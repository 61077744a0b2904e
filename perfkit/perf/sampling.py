"""Sampling with `perf record`, and reading the samples back by library and symbol."""

import ctypes
import functools
import re
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from perfkit import programs
from perfkit.perf.binary import Perf, environment
from perfkit.record.profile import Symbol

_MOST_SYMBOLS = 150
_MOST_LIBRARIES = 40
_LONGEST_NAME = 160
_REPORT_LIMIT_S = 900
_ROW = re.compile(r"\s*[\d.]+%\s*\t\s*(\d+)\s*\t(.*?)\s*\t\[(.)\] (.*?)\s*")
_INNERMOST = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]")
# ATen's loops are templates with dull names. The kernel that they serve is among their arguments.
_SERVED = re.compile(r"at::native::(?:\w+::)*(\w*(?:[kK]ernel|_impl|gem[mv])\w*)")


class SamplingFailed(Exception):
    pass


def record_arguments(output: Path, hertz: int) -> list[str]:
    """cpu-clock is a timer, so it works on cores whose counters cannot interrupt."""
    # Without the last two, perf copies every library that it saw into ~/.debug.
    quiet = ["--no-buildid", "--no-buildid-cache"]
    return ["record", "-e", "cpu-clock", "-F", str(hertz), "-o", str(output), *quiet]


def read_symbols(perf: Perf, samples: Path) -> list[Symbol]:
    # Left to perf, demangling all of libtorch's symbols is two thirds of the time.
    arguments = ["report", "-i", str(samples), "--stdio", "-q", "-n", "--sort", "dso,sym", "-t", "\t"]
    try:
        done = programs.run(
            [perf.path, *arguments, "--no-demangle"],
            env=environment() | {"DEBUGINFOD_URLS": ""},
            timeout=_REPORT_LIMIT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SamplingFailed(f"perf report did not finish: {error}") from None
    symbols = parse_report(done.stdout.decode(errors="replace"))
    if not symbols:
        said = " ".join(done.stderr.decode(errors="replace").split())[:200]
        if done.returncode and "no samples" not in said:
            raise SamplingFailed(f"perf report failed: {said or 'it printed nothing'}")
    return symbols


def parse_report(text: str) -> list[Symbol]:
    """Heaviest first. Light symbols and bare addresses are summed by library, so no sample is lost."""
    named: Counter[tuple[str, str]] = Counter()
    rest: Counter[str] = Counter()
    for row in filter(None, map(_ROW.fullmatch, text.splitlines())):
        samples, library, level, name = int(row[1]), row[2], row[3], row[4]
        library = "[kernel]" if level == "k" else "[JIT]" if library.startswith("[JIT]") else library
        if re.fullmatch(r"(0x)?[0-9a-f]{8,}", name):
            rest[library] += samples
        else:
            named[library, short_name(name)] += samples
    ranked = named.most_common()
    for (library, _), samples in ranked[_MOST_SYMBOLS:]:
        rest[library] += samples
    for library, _ in rest.most_common()[_MOST_LIBRARIES:]:
        rest["[others]"] += rest.pop(library)
    symbols = [Symbol(library, name, samples) for (library, name), samples in ranked[:_MOST_SYMBOLS]]
    symbols += [Symbol(library, "", samples) for library, samples in rest.items()]
    return sorted(symbols, key=lambda symbol: -symbol.samples)


def short_name(symbol: str) -> str:
    """A C++ name without its template and function arguments, which can run to kilobytes."""
    mangled = symbol.partition(".")[0].partition("@")[0]
    full = _demangler()(mangled) if mangled.startswith("_Z") else None
    if full is None:
        return symbol[:_LONGEST_NAME]
    full = full.replace("(anonymous namespace)::", "")
    name, removed = re.sub(r"operator(<<|>>|<|>|->)=?(?=[ (<])", "operator", full), 1
    while removed:
        name, removed = _INNERMOST.subn("", name)
    name = re.sub(
        r"(::)+operator(?=::| |$)(?! (?:new|delete))|::(?=::|$)", "", name.replace(" const", "")
    ).strip()
    name = re.sub(r"^.*(?<!operator) ", "", name).rstrip(":")  # the return type
    served = next((found for found in _SERVED.findall(full) if found not in name), None)
    return (f"{name} [{served}]" if served else name or symbol)[:_LONGEST_NAME]


@functools.cache
def _demangler() -> Callable[[str], str | None]:
    try:
        demangle, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return lambda _: None
    demangle.restype = ctypes.c_void_p

    def demangled(symbol: str) -> str | None:
        address = demangle(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
        if not address:
            return None
        text = ctypes.string_at(address).decode(errors="replace")
        free(ctypes.c_void_p(address))
        return text

    return demangled
