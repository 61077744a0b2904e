"""The settings of `ops`, with those of PyTorch's operator benchmark, and what the latter mean here."""

from collections.abc import Mapping
from typing import Any, ClassVar

from perfkit.errors import PerfkitError
from perfkit.settings.kinds import Count, Group, Number, Path, Switch, Text, Words, flag_of
from perfkit.settings.table import CASE, ELSEWHERE, METHOD, MODEL, OUTPUT, PROCESS, Settings

_CHOOSING, _ACTIONS, _PYTORCH = map(
    Group, ("Choosing tests", "In place of timing them", "As in PyTorch's operator benchmark")
)


class OpsSettings(Settings):
    GROUPS = (_CHOOSING, _ACTIONS, METHOD, _PYTORCH, CASE, MODEL, PROCESS, OUTPUT, ELSEWHERE)
    HELP: ClassVar[Mapping[str, str]] = {
        "warmup": "Warm-up calls after the first (default: by --min-time).",
        "min_time": "Seconds of steady calls for each test (default 0.2).",
    }

    # fmt: off
    tag_filter = Words(_CHOOSING, "--tag-filter --tag_filter", "TAG", "short (default), long, overhead or all.")
    operator = Words(_CHOOSING, "--operator", "TEXT", "Tests whose name contains this.")
    operators = Words(_CHOOSING, "--operators", "LIST", "Operators by their whole names, with commas.")
    test_name = Words(_CHOOSING, "--test-name --test_name", "NAME", "One test, whatever its tag.")
    forward_only = Switch(_CHOOSING, "--forward-only --forward_only", None, "Leave out the backward tests.")
    file = Words(_CHOOSING, "--file", "FILE", "Your own operators: a Python file with OPERATORS.")
    from_workload = Text(_CHOOSING, "--from", "WORKLOAD", "A model's heaviest calls, at their real shapes.")
    top = Count(_CHOOSING, "--top", "N", "How many calls --from takes (default 10).", least=1)
    call = Text(_CHOOSING, "--call", "CALL", "One call, such as 'aten.mm(floats(8, 8), floats(8, 8))'.")

    list_ops = Switch(_ACTIONS, "--list-ops --list_ops", None, "Print the operators' names.")
    list_tests = Switch(_ACTIONS, "--list-tests --list_tests", None, "Print the tests' names.")
    script = Path(_ACTIONS, "--script", "PATH", "Write a test as FILE.py, or each into a folder.")
    check = Switch(_ACTIONS, "--check", None, "Check each result against float64.")
    save = Path(_ACTIONS, "--save", "FILE", "Check, and save the results as a reference.")
    against = Path(_ACTIONS, "--against", "FILE", "Check against a reference too.")

    min_time_per_test = Number(_PYTORCH, "--min-time-per-test --min_time_per_test", "S", "The same as --min-time.")
    warmup_iterations = Count(_PYTORCH, "--warmup-iterations --warmup_iterations", "N", "The same as --warmup.")
    num_runs = Count(_PYTORCH, "--num-runs --num_runs", "N", "The same as --repeat.", least=1)
    omp_num_threads = Count(_PYTORCH, "--omp-num-threads --omp_num_threads", "N", "The same as --threads.", least=1)
    mkl_num_threads = Count(_PYTORCH, "--mkl-num-threads --mkl_num_threads", "N", "Sets MKL_NUM_THREADS.", least=1)
    use_jit = Switch(_PYTORCH, "--use-jit --use_jit", None, "The same as --mode jit.")
    ai_pep_format = Switch(_PYTORCH, "--ai-pep-format --ai_pep_format", None, "The same as --format observer.")
    framework = Text(_PYTORCH, "--framework", "NAME", "PyTorch. Caffe2 is gone from it.")
    # fmt: on

    def __init__(self, **values: Any) -> None:
        # -1 is PyTorch's way to ask for the default.
        defaults = [name for name in ("iterations", "warmup_iterations") if values.get(name) == -1]
        super().__init__(**values | dict.fromkeys(defaults))
        given = vars(self)
        for theirs, ours, value in (
            ("min_time_per_test", "min_time", self.min_time_per_test or None),
            ("warmup_iterations", "warmup", given.pop("warmup_iterations", None)),
            ("num_runs", "repeat", given.pop("num_runs", None)),
            ("omp_num_threads", "threads", given.pop("omp_num_threads", None)),
            ("use_jit", "mode", "jit" if given.pop("use_jit", False) else None),
            ("ai_pep_format", "format", "observer" if given.pop("ai_pep_format", False) else None),
        ):
            if value is not None and given.setdefault(ours, value) != value:
                raise PerfkitError(f"--{theirs} and {flag_of(ours)} disagree. Give only one of them.")
        if self.mkl_num_threads and given.setdefault("threads", self.mkl_num_threads) != self.mkl_num_threads:
            given["env"] = {"MKL_NUM_THREADS": str(self.mkl_num_threads), **(self.env or {})}
