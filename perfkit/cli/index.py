"""The commands, grouped by the user's job. It imports nothing, so that `--help` is instant on a board."""

JOBS = {
    "Get ready": {
        "doctor": "Check what this machine can count, and whether torch suits it.",
        "list": "Show the models, and whether each can run here.",
        "emulator": "Manage the emulated machines, for work with no board.",
    },
    "Measure how fast it is": {
        "stat": "Measure a model or any command.",
        "sweep": "Measure many models and settings, and draw the table.",
        "load": "Measure how long a saved model takes to load.",
        "export": "Save a model to a file, for `load` and `stat`.",
    },
    "Find where the time goes": {
        "profile": "Name the operator and the kernel to port next.",
        "ops": "Measure single operators, or check their results.",
    },
    "Prove that a change helped, and kept the answer right": {
        "ab": "Measure before and after a change, and judge it.",
        "compare": "Judge two sets of records that you already have.",
        "check": "Check a model's numbers against a reference, layer by layer.",
    },
    "Share results, and follow them over time": {
        "report": "Show records, or perf's own output, in any format.",
        "history": "Show at which revisions a figure changed.",
        "bisect": "Find the first build that is slower, wrong or crashes.",
    },
}
COMMANDS = {name: summary for commands in JOBS.values() for name, summary in commands.items()}

_OPENING = """\
Usage: perfkit [OPTIONS] COMMAND [ARGS]...

  Measure PyTorch models under Linux perf, and say where the time goes.

  Example: perfkit stat BERT_pytorch -d cpu
  With no board: perfkit stat BERT_tiny --host qemu:rv64gcv-256
"""
_OPTIONS = """\
Options:
  -h, --help            Show this message. Each command has its own, too.
  --version             Show the version.
  --install-completion  Install completion for the current shell.
  --show-completion     Show that completion, to copy it or to change it.
"""


def top_help() -> str:
    jobs = (
        f"{job}:\n" + "".join(f"  {name:<10}{summary}\n" for name, summary in commands.items())
        for job, commands in JOBS.items()
    )
    return "\n".join([_OPENING, *jobs, _OPTIONS])
