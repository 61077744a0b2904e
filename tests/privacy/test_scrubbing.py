"""Every secret here is made up."""

import dataclasses
import random
import re
import shlex
import string

import pytest
from records import make_record

from perfkit.measure.plan import case_key
from perfkit.record.case import Case, Method
from perfkit.record.privacy.secrets import Secrets
from perfkit.record.reproduce import command_line
from perfkit.record.run import Extra, Failure, Process, Record
from perfkit.record.scrub import Identity, Scrubber, scrub
from perfkit.record.versions import to_json

NOBODY = Identity((), (), ())
ARGUMENTS = [
    lambda s: ["--token", s],
    lambda s: [f"--password={s}"],
    lambda s: ["--api-key", s],
    lambda s: ["-H", f"Authorization: Bearer {s}"],
    lambda s: ["-H", f"X-Api-Key: {s}"],
    lambda s: [f"DB_PASSWORD={s}"],
    lambda s: [f"model.hf_token={s}"],
    lambda s: ["curl", "-u", f"bob:{s}"],
    lambda s: ["mysql", f"-p{s}"],
]
PRINTED = [
    "https://bob:{}@example.org/x",
    "redis://:{}@example.org:6379",
    "https://{}@example.org/x.git",
    "GET /v1?page=2&access_token={}&n=1",
    '{{"password": "{}", "n": 1}}',
    "{{'api_key': '{}'}}",
    "Namespace(token='{}', n=1)",
    "Command '['run', '--token', '{}']' failed",
    "Authorization: Basic {}",
    "password: {}",
    "export MY_SECRET={}; run",
    "401 for hf_{0}{0}.",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
]


@pytest.fixture(autouse=True)
def own_key(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def run_of(*words, env=None, printed=""):
    case = Case(shlex.join(words), "command", words, env=env or {})
    process = Process(failure=Failure("exception", printed), stderr_tail=printed)
    key, line = case_key(case, Method()), command_line(case, Method())
    return Record(
        "run-20261226", "2026-12-26", "0.1.0", "failed", case, Method(), line, key, processes=(process,)
    )


def scrubbed(record, identity=NOBODY, inherited=None):
    once = Scrubber(record, identity, Secrets(record.case, inherited or {})).record(record)
    assert Scrubber(once, identity, Secrets(once.case, inherited or {})).record(once) == once
    return once


def made_up(chance):
    return "Zq7" + "".join(chance.choices(string.ascii_letters + string.digits, k=9))


@pytest.mark.parametrize("form", ARGUMENTS)
def test_no_secret_argument_survives_however_it_is_quoted(form):
    chance = random.Random(1)
    for glue in ("", " ", "'", '"', "$", ";", "@", "\\", "é", "=", ",", ")", "' "):
        halves = made_up(chance), made_up(chance)
        secret = glue.join(halves)
        words = ["run", *form(secret), "--steps", "3"]
        for command in (words, ["sh", "-c", shlex.join(words)]):
            text = to_json(scrubbed(run_of(*command, printed=f"refused {secret!r}")))
            assert not any(half in text for half in halves), command
            assert "--steps 3" in text


@pytest.mark.parametrize("form", PRINTED)
def test_a_printed_secret_goes_and_the_text_around_it_stays(form):
    secret = made_up(random.Random(2))
    tail = scrubbed(run_of("run", printed=f"before\n{form.format(secret)}\nafter")).processes[0].stderr_tail
    assert secret not in tail
    assert re.fullmatch(r"before\n.*SECRET-\w{8}.*\nafter", tail)


def test_no_variables_secret_survives_and_nothing_else_changes():
    chance = random.Random(3)
    for name in (
        "PGPASSWORD",
        "GITHUB_PAT",
        "OPENAI_APIKEY",
        "AWS_SECRET_ACCESS_KEY",
        "MYSQL_PWD",
        "hf_token",
    ):
        for _ in range(5):
            given, inherited = made_up(chance), made_up(chance)
            printed = f"a {given}, b x{inherited}y."
            record = run_of("run", inherited, env={"ANY": given}, printed=printed)
            clean = scrubbed(record, inherited={name: inherited})
            expected = to_json(dataclasses.replace(record, key=clean.key, reproduce=clean.reproduce))
            expected = expected.replace(given, clean.case.env["ANY"]).replace(
                inherited, clean.case.command[1]
            )
            assert to_json(clean) == expected
            assert given not in expected
            assert inherited not in expected


def test_the_end_of_a_secret_that_a_cut_left_is_hidden():
    record = run_of("run", printed="Hj3kL9mN2pQ " + "." * 2000)
    assert "Hj3k" not in to_json(scrubbed(record, inherited={"HF_TOKEN": "Zq7abcHj3kL9mN2pQ"}))


def test_settings_and_ordinary_text_are_published():
    env = {"OMP_PLACES": "{0:4},{4:4}", "LANG": "en_US.UTF-8", "LD_PRELOAD": "/opt/libjemalloc.so.2", "A": ""}
    env |= {"TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "4096", "IMPL": "flash_v2", "LR": "1e-3"}
    words = "run --max-new-tokens 4096 --tokenizer bert --key-dim 64 --pin-memory x --token-file t.txt -p 80"
    printed = (
        "sorted(x, key=len)\nKeyError: 'bias'\nUnexpected token: foo\nhf_Bert ssh://git@example.org:22/a@b"
    )
    words += " --pad-token-id 50256"
    printed += "\nKeyError: layer1.0.downsample.0.weight, missing key: layer1.0.downsample.0.bias"
    record = run_of(*words.split(), "sh", "-c", 'run --token "$HF_TOKEN"', env=env, printed=printed)
    assert scrubbed(record, inherited={"PWD": "/nowhere", "SORT_KEY": "bias"}) == record


def test_no_name_or_value_rewrites_our_own_words():
    failure = Failure("exit", "The workload exited with status 1.")
    record = make_record(
        "bert_large.py", counts={"cpu-clock": 1}, extras={"operator_check": Extra({"saved": "a"})}
    )
    record = dataclasses.replace(
        record,
        method=Method(("cpu-clock", "cpu/event=1/")),
        processes=(*record.processes, Process(failure=failure, stderr_tail="bert_large.py, 2026-12-26")),
    )
    for word in sorted(set(re.findall(r"[A-Za-z0-9]+", to_json(record)))):
        case = dataclasses.replace(record.case, env={"SORT_KEY": word, "OPENBLAS_CORETYPE": "bert_generic"})
        clean = scrubbed(dataclasses.replace(record, case=case), Identity((), (word,), (word,)))
        assert clean.case.env["OPENBLAS_CORETYPE"] == "bert_generic"
        same = dataclasses.replace(clean.case, env=record.case.env)
        assert dataclasses.replace(clean, case=same, key=record.key, reproduce=record.reproduce) == record, (
            word
        )


def test_names_go_from_paths_addresses_and_output():
    printed = "alice@lab7 /home/alice/x /tmp/cache_alice/y cannot reach lab7. lab7.example.org"
    clean = scrubbed(
        run_of("run", "/home/alice/m.py", printed=printed), Identity(("/home/alice",), ("alice",), ("lab7",))
    )
    assert clean.failure.message == "USER@HOST ~/x /tmp/cache_USER/y cannot reach HOST. HOST.example.org"
    assert clean.reproduce == "perfkit stat -- run ~/m.py"


def test_any_text_can_be_scrubbed_and_only_once():
    chance = random.Random(4)
    pieces = [
        *"'\" =:@/\\\n$-&\udcff",
        "--token",
        "PASSWORD",
        "://",
        "al",
        "/home/al",
        "SECRET",
        "x1",
        "Bearer ",
    ]
    for _ in range(300):
        a, b, c = ("".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(3))
        scrubbed(run_of("run", a, env={"A_KEY": b}, printed=c), Identity(("/home/al",), ("al",), ()))


def test_hidden_values_stay_apart_and_cannot_be_guessed_without_the_users_key(tmp_path, monkeypatch):
    def published(password):
        clean = scrub(run_of("run", env={"PGPASSWORD": password}), NOBODY)
        return {clean.key, clean.case.env["PGPASSWORD"]}

    mine = published("abc")
    assert mine == published("abc")
    assert not mine & published("abd")
    assert (tmp_path / "perfkit" / "key").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "reader"))
    assert not mine & published("abc")
