"""Every secret here is made up."""

import json
import os

import pytest

QUICK = ("--warmup", "1", "--iterations", "3", "--no-operators", "-e", "page-faults")
# It prints its secrets, and kills perfkit in its second process.
KILLING = 'echo "401 $HF_TOKEN $PGPASSWORD" >&2; [ -e ran ] && kill -9 $(cut -d" " -f1 owner); touch ran'


@pytest.fixture
def env(tmp_path_factory):
    return {
        **os.environ,
        "HF_TOKEN": "Zq7inherited9",
        "XDG_STATE_HOME": str(tmp_path_factory.mktemp("state")),
    }


def text_in(folder):
    return "".join(f"{path}\n{path.read_text()}" for path in folder.rglob("*") if path.is_file())


def test_a_killed_run_leaves_no_secret_in_its_journal_or_its_report(perfkit, tmp_path, env):
    owner = 'sed -E \'s/.*"owner": "//\' reports/.journal/*/header >owner; '
    (tmp_path / "run.sh").write_text(owner + KILLING)
    words = ["-r", "2", "--env", "PGPASSWORD=Zq7given", "--", "sh", "run.sh", "--token", "Zq7argument"]
    killed = perfkit("stat", *words, env=env, input="")
    assert killed.returncode == -9
    for name in ("HF_TOKEN", "PGPASSWORD", "--token"):
        assert f"may be a secret: {name}." in killed.stderr
    assert "401 SECRET-" in text_in(tmp_path / "reports" / ".journal")
    assert "Zq7" not in text_in(tmp_path / "reports")
    del env["HF_TOKEN"]
    shown = perfkit("report", env=env).stdout
    assert "401 SECRET-" in (tmp_path / "reports" / "latest.json").read_text()
    assert "Zq7" not in shown + text_in(tmp_path / "reports")


def test_a_sweep_over_a_hidden_variable_keeps_its_cases_apart_and_resumes(perfkit, tmp_path, env):
    (tmp_path / "m.py").write_text("def build(config):\n    return lambda: sum(range(1000))\n")
    words = ("sweep", "m.py", "--env", "SORT_KEY=model,Zq7other", "--out", "out", *QUICK)
    planned = perfkit(*words, "--dry-run", env=env).stdout
    assert "SECRET-" in planned
    assert "Zq7" not in planned
    assert perfkit(*words, env=env).returncode == 0
    assert "2 of 2 cases are finished" in perfkit(*words, env=env).stderr
    records = [json.loads(path.read_text()) for path in (tmp_path / "out").glob("m-*.json")]
    stand_ins = {record["case"]["env"]["SORT_KEY"] for record in records}
    assert len(stand_ins) == len(records) == 2
    assert all("replace each SECRET" in record["reproduce"] for record in records)
    assert "Zq7" not in text_in(tmp_path / "out")

    unfilled = perfkit("stat", "m.py", "--env", f"SORT_KEY={stand_ins.pop()}", env=env)
    assert unfilled.returncode == 2
    assert "Put the real value" in unfilled.stderr
