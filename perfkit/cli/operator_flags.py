"""The flags of `ops`, with those of PyTorch's operator benchmark, and what the latter mean here."""

from typing import Any

from perfkit.cli.console import say
from perfkit.cli.options import Settings, group
from perfkit.errors import PerfkitError

# fmt: off
CHOOSING = group(
    "Choosing tests",
    ("tag_filter", list[str], "--tag-filter --tag_filter", "TAG", "short (default), long, overhead or all."),
    ("operator", list[str], "--operator", "TEXT", "Tests whose name contains this."),
    ("operators", list[str], "--operators", "LIST", "Operators by their whole names, with commas."),
    ("test_name", list[str], "--test-name --test_name", "NAME", "One test, whatever its tag."),
    ("forward_only", bool, "--forward-only --forward_only", None, "Leave out the backward tests."),
    ("file", list[str], "--file", "FILE", "Your own operators: a Python file with OPERATORS."),
    ("from_workload", str, "--from", "WORKLOAD", "A model's heaviest calls, at their real shapes."),
    ("top", int, "--top", "N", "How many calls --from takes (default 10)."),
    ("call", str, "--call", "CALL", "One call, such as 'aten.mm(floats(8, 8), floats(8, 8))'."),
)
ACTIONS = group(
    "In place of timing them",
    ("list_ops", bool, "--list-ops --list_ops", None, "Print the operators' names."),
    ("list_tests", bool, "--list-tests --list_tests", None, "Print the tests' names."),
    ("script", str, "--script", "PATH", "Write a test as FILE.py, or each into a folder."),
    ("check", bool, "--check", None, "Check each result against float64."),
    ("save", str, "--save", "FILE", "Check, and save the results as a reference."),
    ("against", str, "--against", "FILE", "Check against a reference too."),
)
PYTORCH = group(
    "As in PyTorch's operator benchmark",
    ("min_time_per_test", float, "--min-time-per-test --min_time_per_test", "S", "The same as --min-time."),
    ("warmup_iterations", int, "--warmup-iterations --warmup_iterations", "N", "The same as --warmup."),
    ("num_runs", int, "--num-runs --num_runs", "N", "The same as --repeat."),
    ("omp_num_threads", int, "--omp-num-threads --omp_num_threads", "N", "The same as --threads."),
    ("mkl_num_threads", int, "--mkl-num-threads --mkl_num_threads", "N", "Sets MKL_NUM_THREADS."),
    ("use_jit", bool, "--use-jit --use_jit", None, "The same as --mode jit."),
    ("ai_pep_format", bool, "--ai-pep-format --ai_pep_format", None, "The same as --format observer."),
    ("framework", str, "--framework", "NAME", "PyTorch. Caffe2 is gone from it."),
)
TIMING = group(
    "Measuring",
    ("warmup", int, "--warmup", "N", "Warm-up calls after the first (default: by --min-time)."),
    ("min_time", float, "--min-time", "S", "Seconds of steady calls for each test (default 0.2)."),
)
# fmt: on

_SWITCHES = ("--ai-pep-format", "--use-jit", "--forward-only")
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_CAFFE2 = "Caffe2 is gone from PyTorch, so there are no Caffe2 operators to run."


def respell(words: list[str]) -> list[str]:
    """PyTorch's switches may be followed by a value, as in `--use_jit true`. Our parser's may not."""
    result, left = [], list(words)
    while left:
        word = left.pop(0)
        flag, equals, value = word.partition("=")
        flag = flag.replace("_", "-").replace("--report-aibench", "--ai-pep-format")
        if flag not in _SWITCHES:
            result.append(word)
            continue
        if not equals:
            value = left.pop(0) if left and not left[0].startswith("-") else "true"
        if value.lower() not in _TRUTH:
            raise PerfkitError(f"{word.partition('=')[0]} takes true, false or no value, not {value}.")
        result += [flag] if _TRUTH[value.lower()] else []
    return result


def in_our_words(given: Settings) -> Settings:
    settings = dict(given)
    _check_framework(settings["framework"])
    for name in ("iterations", "warmup_iterations"):
        if settings[name] == -1:  # PyTorch's way to ask for the default
            settings[name] = None
    mkl_threads = settings["mkl_num_threads"]
    synonyms: tuple[tuple[str, str, Any, int | None], ...] = (
        ("min_time_per_test", "min_time", settings["min_time_per_test"] or None, 0),
        ("warmup_iterations", "warmup", settings["warmup_iterations"], 0),
        ("num_runs", "repeat", settings["num_runs"], 1),
        ("omp_num_threads", "threads", settings["omp_num_threads"], 1),
        ("mkl_num_threads", "mkl_num_threads", mkl_threads, 1),
        ("use_jit", "mode", settings["use_jit"] and "jit", None),
        ("ai_pep_format", "format", settings["ai_pep_format"] and "observer", None),
    )
    for theirs, ours, value, least in synonyms:
        if value is None:
            continue
        if least is not None and not value >= least:
            raise PerfkitError(f"--{theirs} must be at least {least}, not {value}.")
        if settings[ours] not in (None, value):
            raise PerfkitError(f"--{theirs} and --{ours.replace('_', '-')} disagree. Give only one of them.")
        settings[ours] = value
    settings["threads"] = mkl_threads if settings["threads"] is None else settings["threads"]
    if mkl_threads not in (None, settings["threads"]):
        settings["env"] = [f"MKL_NUM_THREADS={mkl_threads}", *(settings["env"] or ())]
        say(f"torch gives MKL its own number of threads, so expect {settings['threads']}, not {mkl_threads}.")
    if settings["iterations"] and settings["min_time_per_test"]:
        say("--iterations fixes the number of calls, so --min_time_per_test does not lengthen a test.")
    return settings


def _check_framework(text: str | None) -> None:
    names = {name.strip().lower() for name in (text or "PyTorch").split(",")}
    if not names <= {"pytorch", "caffe2"}:
        raise PerfkitError(f"--framework {text} is unknown. Use PyTorch, or leave it out.")
    if names == {"caffe2"}:
        raise PerfkitError(f"{_CAFFE2} Use --framework PyTorch, or leave it out.")
    if "caffe2" in names:
        say(f"{_CAFFE2} Going on with PyTorch's.")
