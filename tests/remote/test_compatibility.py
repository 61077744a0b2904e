"""A job that release 0.1.0 left on a board must still be found, followed and collected."""

import dataclasses
import io

import pytest

from perfkit.errors import PerfkitError
from perfkit.measure.plan import Plan
from perfkit.measure.progress import Progress
from perfkit.record.case import Case, Method
from perfkit.remote import messages
from perfkit.remote.board.store import Job, Started
from perfkit.remote.ssh.transfer import Transfer
from perfkit.remote.wire import LaptopWire

PLANS = {
    "plain": Plan((Case("BERT_tiny"),)),
    "sweep": Plan(
        (Case("BERT_tiny", threads=0, env={"A": "1"}), Case("resnet50", batch_size=4, channels_last=True)),
        Method(events=("cycles",), repeat=3, timeout=60.0, label="ash"),
        resume=True,
        retry_failed=True,
    ),
    "output": Plan(
        (Case("BERT_tiny"),), Method(extras={"check": {"save": "/here/ref"}}), outputs=("/here/ref",)
    ),
}
RELEASED_NAMES = {"plain": "b5e9bfb4f0a11941", "sweep": "e17d41b02a9599a3", "output": "822589361b716e0b"}


def with_new_field(part, default, value):
    field = ("novelty", type(default), dataclasses.field(default=default))
    later = dataclasses.make_dataclass("Later", [field], bases=(type(part),), frozen=True)
    return later(**vars(part), novelty=value)


def received(line):
    return LaptopWire(io.BytesIO(f"Welcome\n@perfkit {line}\n".encode()), io.BytesIO()).receive()


@pytest.mark.parametrize("name", PLANS)
def test_a_job_has_the_name_that_the_release_gave_it(name):
    assert Transfer(PLANS[name]).job_name("board") == RELEASED_NAMES[name]


@pytest.mark.parametrize(("default", "other"), [(False, True), (0, 1), ("auto", "off"), (None, 0)])
def test_a_new_field_renames_a_job_only_when_it_is_set(default, other):
    def names(value):
        plan = PLANS["plain"]
        plans = (
            with_new_field(plan, default, value),
            dataclasses.replace(plan, cases=(with_new_field(plan.cases[0], default, value),)),
            dataclasses.replace(plan, method=with_new_field(plan.method, default, value)),
        )
        return {Transfer(plan).job_name("board") for plan in plans}

    assert names(default) == {RELEASED_NAMES["plain"]}
    assert len(names(other) - names(default)) == 3


@pytest.mark.parametrize(
    ("fields", "event"),
    [
        (
            '"progress", "progress": {"title": "m", "phase": "build", "done": 0, "total": 1, "elapsed_s": 2}',
            messages.Progressed(Progress("m", "build", 0, 1, 2)),
        ),
        ('"output", "text": "hi"', messages.Output("hi")),
        ('"notice", "message": "hi"', messages.Notice("hi")),
        ('"record", "text": "{}"', messages.Recorded("{}")),
        (
            '"finished", "result": {"paths": ["a"], "interrupted": false, "error": ""}',
            messages.Finished(messages.Result(("a",), False, "")),
        ),
    ],
)
def test_the_released_supervisor_is_understood(fields, event):
    line = f'{{"kind": {fields}, "number": 7, "age_s": 0.5}}'
    assert received(line) == dataclasses.replace(event, number=7, age_s=0.5)


@pytest.mark.parametrize("line", ['{"kind": "novelty"}', '{"kind": "output", "text": 3}', "[1]", "{"])
def test_a_message_that_is_not_understood_is_a_clear_error(line):
    with pytest.raises(PerfkitError, match="cannot be read"):
        received(line)


def test_the_released_job_folder_is_read_and_a_damaged_one_is_told(tmp_path, caplog):
    job = Job(tmp_path)
    (tmp_path / "started").write_text('{"door": "d", "name": "", "stamp": "s", "resume": true, "core": "c"}')
    assert job.read(Started) == Started("d", "", "s", True, "c")
    assert job.read(messages.Result) is None
    assert not caplog.messages
    (tmp_path / "result").write_text('{"paths": ["a')
    assert job.read(messages.Result) is None
    assert "may be measured again" in caplog.text
