"""Each table agrees with the code that it stands for."""

import dataclasses
import importlib
import importlib.util
import json
import logging
from pathlib import Path

import pytest
from records import make_record
from running import IDLE, QUICK, needs_perf

from perfkit.analysis.findings import findings_of
from perfkit.measure.extra_helpers import Helper
from perfkit.measure.journal import journals_in
from perfkit.measure.plan import case_key
from perfkit.record.case import Case, Method
from perfkit.record.extras import EXTRAS, torch_import_of
from perfkit.record.run import Extra
from perfkit.record.versions import from_data
from perfkit.settings.table import CASE_SETTINGS, METHOD_SETTINGS
from perfkit.worker.names import parse_workload


def test_each_recorded_setting_is_a_field_and_the_reverse():
    case, method = ({field.name for field in dataclasses.fields(part)} for part in (Case, Method))
    assert case - set(CASE_SETTINGS) == {"workload", "kind", "command", "options"}
    assert method - set(METHOD_SETTINGS) == {"extras", "last_phase", "bring", "package"}
    assert set(CASE_SETTINGS) <= case and set(METHOD_SETTINGS) <= method


@pytest.mark.parametrize("default", [False, 0, "plain", None])
def test_a_new_field_changes_a_key_only_when_it_is_set(default):
    later = dataclasses.make_dataclass("Later", [("novelty", object, default)], bases=(Case,), frozen=True)
    assert case_key(later("m"), Method()) == case_key(Case("m"), Method())
    assert case_key(later("m", novelty=7), Method()) != case_key(Case("m"), Method())


@pytest.mark.parametrize("kind", EXTRAS.values(), ids=EXTRAS)
def test_each_extra_has_its_halves(kind):
    assert importlib.util.find_spec(f"perfkit.worker.extras.{kind.name}")
    if kind.helper:
        assert issubclass(
            importlib.import_module(f"perfkit.measure.extra_helpers.{kind.helper}").HELPER, Helper
        )


def test_a_result_that_cannot_be_decoded_is_a_finding():
    record = make_record(extras={"operators": Extra({"steps": "many"})})
    [found] = [finding for finding in findings_of(record) if finding.code == "pass-unreadable"]
    assert "operators" in found.message and "steps" in found.message


def test_a_released_record_gets_codes_for_how_its_extras_ended():
    data = json.loads((Path(__file__).parent / "released/1/doctor.json").read_text())
    data["extras"]["known_loops"] = {"error": "The workload was killed by SIGILL: it met an instruction."}
    data["extras"]["torch_import"] = {"error": "Not run, as the known_loops pass ended the worker."}
    record = from_data(data, "old")
    assert record.extras["known_loops"].signal == "SIGILL" and torch_import_of(record) is None


@pytest.mark.parametrize(
    ("text", "kind", "path"),
    [
        ("resnet50", "named", ""),
        ("a:b/m.py", "script", "a:b/m.py"),
        ("m.py:other", "script", "m.py"),
        ("m.pt2", "saved", "m.pt2"),
        ("load:m.pt", "load", "m.pt"),
        ("op:add_N8", "operator", ""),
        ("op:mine.py:add", "operator", "mine.py"),
        ("hf:org/name.py", "library", ""),
        ("torchbench:hf_Bert", "torchbench", ""),
    ],
)
def test_a_workloads_name_is_taken_apart_and_put_together(text, kind, path):
    name = parse_workload(text)
    assert (name.kind, name.path, name.with_target(name.target)) == (kind, path, text)


@needs_perf
def test_verbose_shows_each_program_with_its_end(perfkit, model):
    arguments = ("stat", model(IDLE), *QUICK, "-e", "page-faults")
    said = perfkit(*arguments, "--verbose").stderr
    for words in ("perf --version", "perf exited with status 0", "--control fd:", "boot.py"):
        assert words in said
    assert "Starting" not in perfkit(*arguments).stderr
    refused = perfkit("stat", "--verbose", "-e", "no-such-event", "--", "true").stderr
    assert "perf exited with status 129, and said:" in refused


def test_a_journal_that_cannot_be_read_is_not_dropped_in_silence(tmp_path, caplog):
    (tmp_path / ".journal/run").mkdir(parents=True)
    (tmp_path / ".journal/run/header").write_text('{"record":')
    with caplog.at_level(logging.WARNING):
        assert list(journals_in(tmp_path)) == []
    assert ".journal/run is left out" in caplog.text
