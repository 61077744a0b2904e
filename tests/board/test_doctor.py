"""`doctor` on an emulated core that is like a U74."""

import json

import pytest

pytestmark = pytest.mark.board

CHECKED = (
    "cycles",
    "instructions",
    "page-faults",
    "dTLB-load-misses",
    "dTLB-store-misses",
    "iTLB-load-misses",
)
SYSCTL = "sysctl -w kernel.perf_event_paranoid="


def doctor(board, user, with_torch=False):
    # Importing torch takes minutes here, and a Python without site-packages has none.
    python = "" if with_torch else "--python /host/bare-python"
    done = board.run(f"python3 -m perfkit doctor --format json {python}", user)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    return {row["name"]: row for row in json.loads(done.stdout)}


def test_root_and_an_ordinary_user_each_get_the_advice_that_works(board):
    booted = board("rv64,pmu-mask=0x18")
    (booted.folder / "bare-python").write_text('#!/bin/sh\nexec python3 -S "$@"\n')
    (booted.folder / "bare-python").chmod(0o755)

    root = doctor(booted, "root")
    assert {root[event]["state"] for event in CHECKED} == {"checked"}
    assert root["Counters"]["detail"].startswith("2 programmable")
    assert root["branches"]["state"] == "not supported"
    assert "emulated" in root
    assert "sysctl" not in json.dumps(root)

    refused = doctor(booted, "user")
    assert f"sudo {SYSCTL}1" in refused["perf-not-permitted"]["detail"]
    assert "sudo apt install python3-torch" in refused["torch-missing"]["detail"]

    booted.run(f"{SYSCTL}2")
    partly = doctor(booted, "user")
    assert f"sudo {SYSCTL}1" in partly["counters-not-permitted"]["detail"]
    assert (partly["cycles"]["state"], partly["page-faults"]["state"]) == ("not permitted", "checked")

    booted.run(f"{SYSCTL}1")
    mended = doctor(booted, "user")
    assert {mended[event]["state"] for event in CHECKED} == {"checked"}
    assert "sysctl" not in json.dumps(mended)

    booted.run("rm /usr/bin/perf")
    assert "`apt install linux-perf`" in doctor(booted, "root")["perf-missing"]["detail"]


def test_debians_torch_is_held_against_a_core_with_vectors(board):
    rows = doctor(board("rv64,v=true,vlen=256"), "root", with_torch=True)
    assert {"vector-unused", "no-onednn", "no-quantized-engine"} <= rows.keys()
    assert not {"generic-blas", "torch-broken", "torch-wrong"} & rows.keys()  # its OpenBLAS has RVV kernels
