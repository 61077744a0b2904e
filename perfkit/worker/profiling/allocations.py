"""Tensor memory over one step, from the allocator's own events.

Those include an operator's scratch space, such as a convolution's unfolded image, which no tensor shows.
"""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from typing import Any, Callable, Iterator, NamedTuple

import torch

from ..start.resident import resident_part
from .holdings import Holdings, Storage, blocks_of
from .tally import only_calls_others
from .timeline import MODULE_PREFIX, marking_modules

_STEP, _GRADIENT = "perfkit step", "perfkit gradient "
_NOT_OPERATORS = ("autograd::", "torch::", "profiler::")
_NO_OPERATOR = "outside any operator"
_STRETCHES = 100  # of the chart, each of which keeps its lowest and its highest point
_MOST_OPERATORS = 24
_NEARLY = 0.995
_UNKNOWN_BLOCK = b"Memory block of unknown size"


class _Event(NamedTuple):
    time_ns: int
    address: int
    size: int  # below 0 for a release, and 0 when the block has become a gradient
    operator: str
    module: str


@dataclass
class _Block:
    size: int
    operator: str
    kind: str = "activations"


def tensor_memory(
    run_step: Callable[[], Any], synchronize: Callable[[], None], module: Any, marking: bool
) -> dict[str, Any]:
    trained = Holdings(module).trained()
    # torch tells of a release only if it saw the block made, and a step frees the last one's gradients.
    steps = 2 if any(tensor.grad is not None for tensor in trained) else 1
    with marking_modules(module) if marking else contextlib.nullcontext():
        roots = _record(run_step, synchronize, steps, trained)
    del trained
    step = max((root for root in roots if root.name == _STEP), key=lambda root: root.start_time_ns)
    events = sorted(_events(roots), key=lambda event: event.time_ns)
    storages = Holdings(module).storages()
    blocks, lasting = _blocks(events, storages)
    held = _held({address: storage for address, storage in storages.items() if address not in lasting})
    return {"held": held, **_course(events, blocks, step.start_time_ns, step.duration_time_ns)}


def _record(step: Callable[[], Any], synchronize: Callable[[], None], steps: int, trained: list[Any]) -> Any:
    autograd: Any = torch._C._autograd

    def mark_gradient(weight: Any) -> None:
        for address, _ in blocks_of(weight.grad):
            autograd._record_function_with_args_exit(
                autograd._record_function_with_args_enter(f"{_GRADIENT}{address}")
            )

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it prints a line at each stage
    settings = torch.autograd.profiler.profile(profile_memory=True).config()
    activities = {torch._C._profiler.ProfilerActivity.CPU}
    with contextlib.ExitStack() as stack:
        for weight in trained if hasattr(torch.Tensor, "register_post_accumulate_grad_hook") else ():
            stack.enter_context(weight.register_post_accumulate_grad_hook(mark_gradient))
        stack.enter_context(_without_allocator_warnings())
        autograd._prepare_profiler(settings, activities)
        autograd._enable_profiler(settings, activities)
        try:
            for _ in range(steps):
                mark = autograd._record_function_with_args_enter(_STEP)
                step()
                synchronize()
                autograd._record_function_with_args_exit(mark)
        finally:
            result = autograd._disable_profiler()
    return result.experimental_event_tree()


@contextlib.contextmanager
def _without_allocator_warnings() -> Iterator[None]:
    """torch's C++ warns of each older block that is freed. All else is passed on afterwards."""
    with tempfile.TemporaryFile() as said, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(said.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)
            said.seek(0)
            stderr.writelines(line for line in said if _UNKNOWN_BLOCK not in line)


def _events(roots: list[Any]) -> Iterator[_Event]:
    """A block belongs to the outermost operator with a kernel of its own, as time does."""
    makers: dict[int, str] = {}  # the module that made each node of the autograd graph
    pending = [(root, "", "", "") for root in sorted(roots, key=lambda root: -root.start_time_ns)]
    while pending:
        node, kernel, caller, module = pending.pop()
        name, fields = node.name, node.extra_fields
        if name == "[memory]":
            if fields.device.type == "cpu" and fields.alloc_size:
                operator = kernel or caller or _NO_OPERATOR
                yield _Event(node.start_time_ns, fields.ptr, fields.alloc_size, operator, module)
        elif name.startswith(_GRADIENT):
            yield _Event(node.start_time_ns, int(name[len(_GRADIENT) :]), 0, "", "")
        elif name.startswith(MODULE_PREFIX):
            kind, _, path = name[len(MODULE_PREFIX) :].partition(" ")
            module = f"{path} ({kind})" if path else kind
        elif name.startswith("Optimizer."):
            module = "the optimizer"
        elif name.startswith("autograd::engine"):
            maker = makers.get(fields.sequence_number)
            module = f"the backward pass of {maker}" if maker else "the backward pass"
        elif not kernel and "::" in name and not name.startswith(_NOT_OPERATORS):
            kernel, caller = ("", name) if only_calls_others(name) else (name, "")
            if getattr(fields, "sequence_number", -1) >= 0 and not module.startswith("the "):
                makers[fields.sequence_number] = module
        pending += [(child, kernel, caller, module) for child in reversed(node.children)]


def _blocks(events: list[_Event], storages: dict[int, Storage]) -> tuple[list[_Block | None], set[int]]:
    """The block of each event that makes or frees one, and the addresses of those that outlast the steps."""
    alive: dict[int, _Block] = {}
    blocks: list[_Block | None] = []
    for event in events:
        if event.size > 0:
            alive[event.address] = _Block(event.size, event.operator)
            blocks.append(alive[event.address])
        elif event.size < 0:
            blocks.append(alive.pop(event.address, None))
        else:
            blocks.append(None)
            if event.address in alive:
                alive[event.address].kind = "gradients"
    for address, block in alive.items():
        if address in storages and storages[address].kind != "other":
            block.kind = storages[address].kind
    return blocks, set(alive)


def _held(storages: dict[int, Storage]) -> list[dict[str, Any]]:
    """Only resident pages count: a weight that was never touched takes no memory."""
    resident: Counter[str] = Counter()
    backed: Counter[str] = Counter()
    covered = 0
    for address, storage in sorted(storages.items()):
        # Two storages may be views of one buffer or mapped file.
        start, covered = max(address, covered), max(address + storage.size, covered)
        if covered > start:
            size, in_file = resident_part(start, covered - start)
            resident[storage.kind] += size
            backed[storage.kind] += in_file
    return [
        {"kind": kind, "bytes": size, "file_bytes": backed[kind]} for kind, size in resident.items() if size
    ]


def _course(events: list[_Event], blocks: list[_Block | None], began_ns: int, step_ns: int) -> dict[str, Any]:
    alive: Counter[tuple[str, str]] = Counter()
    changes = [(event, block) for event, block in zip(events, blocks) if block]
    levels, total = [], 0
    for event, block in changes:
        total += block.size if event.size > 0 else -block.size
        levels.append((event.time_ns - began_ns, total))
    inside = [index for index, (time_ns, _) in enumerate(levels) if time_ns >= 0]
    if not inside:
        return {}
    top = max(inside, key=lambda index: levels[index][1])
    for event, block in changes[: top + 1]:
        key = (block.kind, block.operator if block.kind == "activations" else "")
        alive[key] += block.size if event.size > 0 else -block.size
    made: Counter[tuple[str, str]] = Counter()
    for rank, ((kind, operator), size) in enumerate((+alive).most_common()):
        made[kind, "other operators" if operator and rank >= _MOST_OPERATORS else operator] += size
    before = levels[inside[0] - 1][1] if inside[0] else 0
    # A few bytes that come on top of a large block do not make the peak.
    marked = next(index for index in inside if levels[index][1] >= _NEARLY * levels[top][1])
    return {
        "at_peak": [{"kind": kind, "name": name, "bytes": size} for (kind, name), size in made.items()],
        "peak_operator": changes[marked][0].operator,
        "peak_module": changes[marked][0].module,
        "peak_s": levels[marked][0] / 1e9,
        **_thinned([(0, before), *levels[inside[0] :], (step_ns, total)], step_ns),
    }


def _thinned(levels: list[tuple[int, int]], step_ns: int) -> dict[str, Any]:
    stretches: dict[int, list[tuple[int, int]]] = {}
    for level in levels:
        stretches.setdefault(level[0] * _STRETCHES // max(step_ns, 1), []).append(level)
    kept = [
        level
        for stretch in stretches.values()
        for level in sorted({min(stretch, key=lambda p: p[1]), max(stretch, key=lambda p: p[1]), stretch[-1]})
    ]
    return {
        "course_s": [float(f"{time_ns / 1e9:.5g}") for time_ns, _ in kept],
        "course_bytes": [size for _, size in kept],
    }
