import json

import pytest

pytestmark = pytest.mark.board

QUICK = ("--warmup", "1", "--iterations", "3", "-e", "instructions")


def instructions_per_step(path):
    record = json.loads(path.read_text())
    assert record["status"] == "ok"
    assert record["machine"]["arch"] == "riscv64"
    (steady,) = [phase for phase in record["processes"][0]["phases"] if phase["name"] == "steady"]
    (count,) = [count for count in steady["counts"] if count["event"] == "instructions"]
    assert count["status"] == "counted"
    return count["value"] / steady["steps"]


def test_a_run_over_ssh_counts_what_a_run_on_the_board_counts(board, perfkit, tmp_path):
    riscv = board()
    host = ("--host", "board", "--ssh-config", riscv.ssh_config)
    assert "No module named" in riscv.run("cd && python3 -c 'import perfkit'").stderr

    assert riscv.run("mkdir -p ~/.cache && mount -t tmpfs -o size=64k full ~/.cache").returncode == 0
    full = perfkit("stat", "BERT_tiny", *host)
    assert full.returncode == 2
    assert "board: Cannot write" in full.stderr
    assert "No space left on device" in full.stderr
    assert riscv.run("umount ~/.cache").returncode == 0

    remote = perfkit("stat", "BERT_tiny", *QUICK, *host, timeout=1800)
    assert remote.returncode == 0, remote.stderr
    local = riscv.run(f"python3 -m perfkit stat BERT_tiny {' '.join(QUICK)}")
    assert local.returncode == 0, local.stderr
    over_ssh = instructions_per_step(tmp_path / "reports/latest.json")
    on_board = instructions_per_step(riscv.folder / "reports/latest.json")
    print(f"instructions per step: {over_ssh:,.0f} over ssh, {on_board:,.0f} on the board")
    assert over_ssh == pytest.approx(on_board, rel=0.01)
