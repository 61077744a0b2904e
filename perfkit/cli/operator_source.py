"""Which tests `ops` runs: from the tables, from files, from one call, or from a model's step."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from perfkit.analysis.units import percent
from perfkit.cli.console import say
from perfkit.cli.options import MODEL, Settings
from perfkit.cli.running import FAILED, INTERRUPTED, carry_out
from perfkit.errors import PerfkitError
from perfkit.measure.operators.plan import (
    Choice,
    Selection,
    candidates,
    choice_of_call,
    operator_plan,
    select,
)
from perfkit.measure.plan import Plan
from perfkit.measure.settings import make_case
from perfkit.record.case import Method
from perfkit.record.extras import OPERATOR_CALLS
from perfkit.record.operator_calls import Call, Calls
from perfkit.render.document import Paragraph, Section, Table

MODEL_SETTINGS = ("test", "batch_size", *(option.name for option in MODEL))
_DEFAULT_TOP = 10
_WORTH_A_WORD = 0.05


@dataclass(frozen=True)
class Chosen:
    choices: Sequence[Choice]
    sections: Sequence[Section] = ()  # what to say of where they come from


def choose(settings: Settings) -> Chosen:
    def words(name: str) -> tuple[str, ...]:
        items = [word.strip() for text in settings[name] or () for word in text.split(",")]
        if settings[name] and not any(items):
            raise PerfkitError(f"--{name} is empty, so it selects nothing. Give it a value, or leave it out.")
        return tuple(filter(None, items))

    selection = Selection(
        words("tag_filter"),
        words("operator"),
        words("operators"),
        words("test_name"),
        bool(settings["forward_only"]),
    )
    if sum(settings[name] is not None for name in ("from_workload", "call", "file")) > 1:
        raise PerfkitError("--from, --call and --file each say where the tests come from. Give one of them.")
    if settings["from_workload"] is not None:
        return _from_model(settings["from_workload"], selection, settings)
    for name in (*MODEL_SETTINGS, "top"):
        if settings[name] is not None and (name, settings[name]) != ("test", "eval"):
            raise PerfkitError(
                f"--{name.replace('_', '-')} applies to the model of --from. "
                "An operator test has its sizes and its direction in its name: see --list_tests."
            )
    if settings["call"] is not None:
        return Chosen([choice_of_call(settings["call"], *selection.test_names[:1])])
    return Chosen(select(candidates(settings["file"] or (), selection), selection))


def _from_model(workload: str, selection: Selection, settings: Settings) -> Chosen:
    top = _DEFAULT_TOP if settings["top"] is None else settings["top"]
    if top < 1:
        raise PerfkitError(f"--top must be at least 1, not {top}.")
    if selection.tags:
        raise PerfkitError("The calls of --from have no tags. Use --top N or --operator TEXT to choose.")
    if settings["detach"] or len(settings["host"] or ()) > 1:
        raise PerfkitError(
            "--from runs the model and then its calls, so it takes one --host and no --detach."
        )
    # Refuse now what the calls cannot take, not after the model has run.
    operator_plan([choice_of_call("aten.relu(floats(1))")], settings | dict.fromkeys(MODEL_SETTINGS), "")
    calls = _record_calls(workload, settings)
    for call in calls:
        if not call.text and call.share >= _WORTH_A_WORD:
            say(f"{call.name} takes {percent(call.share)} of the step, but cannot be replayed.")
    by_name = {call.name: call for call in calls if call.text}
    choices = [choice_of_call(call.text, call.name) for call in by_name.values()]
    if not choices:
        raise PerfkitError(f"{workload} makes no call of a torch operator that can be replayed.")
    chosen = select(choices, selection)[:top]
    kept = [by_name[choice.test.name] for choice in chosen]
    table = Table(
        ["Test", "Calls", "Share"], [[call.name, str(call.calls), percent(call.share)] for call in kept]
    )
    note = (
        f"Together {percent(sum(call.share for call in kept))} of the time that one step spends in operators."
    )
    return Chosen(chosen, [Section(f"In a step of {workload}", [table, Paragraph(note, "muted")])])


def _record_calls(workload: str, settings: Settings) -> Sequence[Call]:
    """The model runs eagerly, as only then are its calls seen. Its own record is not kept."""
    case = make_case(workload, {**settings, "mode": None})
    method = Method(
        ("task-clock",), timeout=settings["timeout"], last_phase="first", extras={"operator_calls": {}}
    )
    with tempfile.TemporaryDirectory(prefix="perfkit-") as folder:
        results = carry_out(Plan((case,), method, folder), settings)
    if results.interrupted or not results.records:
        for problem in results.problems:
            say(problem)
        raise SystemExit(INTERRUPTED if results.interrupted else FAILED)
    record = results.records[0]
    extra = record.extras.get("operator_calls")
    if problem := record.failure.message if record.failure else extra.error if extra else "":
        if record.status == "skipped":
            raise PerfkitError(problem)
        say(f"{workload} failed, so its calls are not known. {problem}")
        raise SystemExit(FAILED)
    return (OPERATOR_CALLS.of(record) or Calls()).calls
