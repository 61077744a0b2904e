import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest

from perfkit.cli.main import main
from perfkit.remote.logind import logout_warning

STAT = ("stat", "model.py", "--warmup", 1, "--iterations", 3, "-e", "task-clock", "--detach")


@pytest.fixture
def tmux(monkeypatch):
    """A private server that is running already, with an environment and a folder of its own."""

    def ask(*words):
        return subprocess.run(["tmux", *words], cwd="/", capture_output=True, text=True, check=False)

    with tempfile.TemporaryDirectory(prefix="tmux-", dir="/tmp") as folder:
        monkeypatch.setenv("TMUX_TMPDIR", folder)
        monkeypatch.delenv("TMUX", raising=False)
        assert ask("-f", "/dev/null", "new-session", "-d", "-s", "other", "cat").returncode == 0
        yield ask
        ask("kill-server")


@pytest.mark.slow
def test_a_command_detaches_into_tmux_with_its_own_words_folder_and_environment(
    tmux, perfkit, records, tmp_path, until
):
    script = 'printf "%s|" "$MARK" "$@" > seen; while [ ! -e go ]; do sleep 0.1; done'
    words = ("--detach", ";", "#{session_name}", "it's")
    done = perfkit(
        "stat", "--detach", "--", "sh", "-c", script, "sh", *words, env={**os.environ, "MARK": "mine"}
    )
    assert done.returncode == 0, done.stderr
    name = re.search(r"tmux attach -t (\S+)", done.stdout)[1]
    assert str(tmp_path / "reports") in done.stdout
    assert tmux("has-session", "-t", name).returncode == 0
    (tmp_path / "go").touch()
    until(lambda: tmux("has-session", "-t", name).returncode)
    assert (tmp_path / "seen").read_text() == "|".join(["mine", *words, ""])
    assert [record["status"] for record in records()] == ["ok"]
    assert "Report:" in (tmp_path / f"reports/{name}.log").read_text()


@pytest.mark.slow
def test_the_printed_way_to_stop_a_session_leaves_a_record(tmux, perfkit, held, records, until):
    held.hold()
    stop = re.search(r"Stop: +tmux (.*)", perfkit(*STAT).stdout)[1].split()
    held.worker()
    tmux(*stop)
    assert [record["status"] for record in until(records)] == ["interrupted"]


def test_without_tmux_the_run_gets_a_session_of_its_own(perfkit, held, records, tmp_path, until, ended):
    (tmp_path / "bin").mkdir()
    if perf := shutil.which("perf"):
        (tmp_path / "bin/perf").symlink_to(perf)
    held.hold()
    done = perfkit(*STAT, "--python", sys.executable, env={**os.environ, "PATH": str(tmp_path / "bin")})
    pid = int(re.search(r"kill (\d+)", done.stdout)[1])
    assert os.getsid(pid) == pid == held.supervisor()
    held.release()
    until(lambda: ended(pid))
    assert [record["status"] for record in records()] == ["ok"]


def test_a_typo_is_refused_before_detaching(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["stat", "BERT_tinny", "--detach"]) == 2
    assert "BERT_tiny" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("main", "drop_in", "user", "warns"),
    [
        ("KillUserProcesses=yes", "", "ada", True),
        ("KillUserProcesses=yes", "", "root", False),
        ("KillUserProcesses=yes", "KillUserProcesses=no", "ada", False),
        ("KillUserProcesses=no\n#KillUserProcesses=yes", "", "ada", False),
        ("KillUserProcesses=no", "KillUserProcesses = true", "ada", True),
        ("KillUserProcesses=yes\nKillExcludeUsers=bob ada", "", "ada", False),
        ("KillUserProcesses=no\nKillOnlyUsers=ada", "", "ada", True),
        ("KillUserProcesses=yes\nKillOnlyUsers=bob", "", "ada", False),
    ],
)
def test_the_logout_warning_follows_loginds_settings(tmp_path, main, drop_in, user, warns):
    (tmp_path / "etc/systemd/logind.conf.d").mkdir(parents=True)
    (tmp_path / "etc/systemd/logind.conf").write_text(f"[Login]\n{main}\n")
    (tmp_path / "etc/systemd/logind.conf.d/10-lab.conf").write_text(f"[Login]\n{drop_in}\n")
    assert logout_warning(tmp_path, user) is None  # logind is not running
    (tmp_path / "run/systemd/seats").mkdir(parents=True)
    assert (logout_warning(tmp_path, user) is not None) == warns
