"""The options that commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

Settings = dict[str, Any]  # by option name; None where the user gave nothing


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    flags: tuple[str, ...]
    help: str
    metavar: str | None = None
    panel: str = ""


def group(panel: str, *rows: tuple[str, Any, str, str | None, str]) -> tuple[Option, ...]:
    """Each row is a name, a type, the flags with spaces between, a metavar and the help."""
    return tuple(
        Option(name, kind, tuple(flags.split()), text, meta, panel) for name, kind, flags, meta, text in rows
    )


# fmt: off
CASE = group(
    "The case",
    ("device", str, "--device -d", "DEVICE", "cpu (default), cuda:0, or any other torch device."),
    ("test", str, "--test -t", "TEST", "eval (default) or train."),
    ("batch_size", int, "--bs --batch-size", "N", "Batch size. The default suits a board."),
    ("dtype", str, "--dtype", "TYPE", "fp32 (default), bf16, fp16 or int8."),
    ("mode", str, "--mode", "MODE", "eager (default), jit, compile, aot or mobile."),
    ("channels_last", bool, "--channels-last", None, "Keep images and weights in NHWC order."),
)
MODEL = group(
    "The model",
    ("pretrained", bool, "--pretrained", None, "Download published weights in place of random ones."),
    ("data", str, "--data", "PATH", "Measure end to end on real images, text lines or WAV files."),
    ("input_shape", list[str], "--input-shape", "SHAPE", "Such as 1,3,224,224 or 1,128:int64; once for each input."),
    ("trust_pickle", bool, "--trust-pickle", None, "Allow a saved file that can run code when it is loaded."),
    ("torchbench", str, "--torchbench", "DIR", "A TorchBench checkout, for torchbench:NAME (or PERFKIT_TORCHBENCH)."),
)
PROCESS = group(
    "The process",
    ("threads", int, "--threads", "N", "Threads of torch, OpenMP, OpenBLAS and MKL."),
    ("interop_threads", int, "--interop-threads", "N", "Threads of torch's inter-op pool."),
    ("cpus", str, "--cpus", "LIST", "Pin the workload to these CPUs, such as 0-3."),
    ("python", str, "--python", "PATH", "The workload's interpreter. perfkit need not be installed in it."),
    ("env", list[str], "--env", "KEY=VALUE", "Set a variable for the workload; may be repeated."),
    ("plugin", list[str], "--plugin", "MODULE", "Import this first, for a device plug-in."),
)
METHOD = group(
    "Measuring",
    ("events", list[str], "--events -e", "LIST", "perf events, or sets: cache, branch, tlb, vector, fp, stalls, traps, software, basic, default."),
    ("multiplex", bool, "--multiplex", None, "Count all events in one pass and scale them, as perf does."),
    ("repeat", int, "--repeat -r", "N", "Processes to run (default 1). A verdict needs 3."),
    ("warmup", int, "--warmup", "N", "Warm-up steps after the first (default: 2 s of them)."),
    ("iterations", int, "--iterations", "N", "Steady steps in each pass (default: by --min-time)."),
    ("min_time", float, "--min-time", "S", "Seconds of steady steps (default 5)."),
    ("timeout", float, "--timeout", "S", "End a process that takes longer than this."),
    ("sync", bool, "--sync", None, "Flush the disks first."),
    ("label", str, "--label", "NAME", "This machine's name in records and tables."),
)
FORMAT = group(
    "Output",
    ("format", str, "--format", "FORMAT", "table (default), html, json, jsonl, csv, markdown or observer."),
)
OUTPUT = (*group("Output", ("out", str, "--out", "DIR", "Where records and reports go (default: reports).")), *FORMAT)
# fmt: on
# For commands that take one step, and time nothing.
UNTIMED = ("events", "multiplex", "repeat", "warmup", "iterations", "min_time", "sync", "detach")


def takes(*groups: tuple[Option, ...], without: tuple[str, ...] = ()) -> Callable[[Any], Callable[..., None]]:
    """Gives a command these options, and hands their values to its `settings` parameter."""
    options = [option for members in groups for option in members if option.name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            settings = {option.name: values.pop(option.name) for option in options}
            unset = [name for name, value in settings.items() if value is False or value in ([], ())]
            command(settings=settings | dict.fromkeys(unset), **values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own] + [
            _parameter(option) for option in options
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def _parameter(option: Option) -> inspect.Parameter:
    declared = typer.Option(
        *option.flags,
        help=option.help,
        metavar=option.metavar,
        rich_help_panel=option.panel,
        show_default=False,
    )
    is_switch = option.type is bool
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if is_switch else None,
        annotation=Annotated[bool if is_switch else option.type | None, declared],
    )
