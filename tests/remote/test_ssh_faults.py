import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def refusal(perfkit, lab, held):
    def run(workload="model.py", *options, host="board"):
        done = perfkit("stat", workload, "--host", host, *lab.options, *options)
        assert done.returncode == 2, done.stderr
        assert "Traceback" not in done.stderr
        assert f"{host}: " in done.stderr
        return " ".join(done.stderr.split())

    return run


def test_an_unreachable_host(refusal):
    assert "Connection refused" in refusal()


def test_a_refused_key(lab, refusal):
    lab.alias("other", f"Port {lab.board().port}", key="stranger")
    assert "It refused the key" in refusal(host="other")


def test_host_keys_are_checked(lab, refusal, held):
    lab.board()
    (lab.folder / "known").write_text("")
    assert "host key is not known" in refusal()
    (lab.folder / "known").write_text("board " + (lab.folder / "stranger.pub").read_text())
    assert "host key has changed" in refusal()
    assert held.starts() == []


def test_no_python_and_an_old_one(lab, refusal, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to(shutil.which("sh"))
    lab.board(path=tmp_path / "bin")
    assert "No Python was found" in refusal()
    (tmp_path / "bin/python3").write_text("#!/bin/sh\necho 3.9.2\n")
    (tmp_path / "bin/python3").chmod(0o755)
    said = refusal()
    assert "Its Python is 3.9.2" in said
    assert "3.11" in said
    assert "--python may still name the older one" in said


def test_no_torch_and_other_mistakes_that_only_the_board_can_see(perfkit, lab, refusal, model):
    lab.board()
    assert "There is no torch in" in refusal("BERT_tiny")
    model("import torch\ndef build(config): ...", "needs.py")
    assert "board: This Python has no torch" in refusal("needs.py")
    swept = perfkit("sweep", "needs.py", "--bs", "1,2", "--host", "board", *lab.options)
    assert "board: The workload needs torch" in swept.stderr
    assert "/no/python was not found" in refusal("model.py", "--python", "/no/python")
    model("def build(:", "broken.py")
    assert "board: broken.py has a syntax error" in refusal("broken.py")
    assert lab.jobs() == []


@pytest.mark.parametrize(("limit_blocks", "workload"), [(1, "model.py"), (400, "large.py")])
def test_a_disk_that_takes_no_more(lab, refusal, model, held, limit_blocks, workload):
    """A limit on file size stands in for a full disk here; the emulated board's test fills a real one."""
    lab.board(first=f"ulimit -f {limit_blocks}")
    model(held.source + "#" * 3_000_000, "large.py")
    assert ".cache/perfkit there: File too large" in refusal(workload)
    assert list(lab.home().rglob("*.partial")) == []
