"""Runs perfkit's command line in forked copies of a process that has imported it already.

Importing takes most of a short command's time. Each command still gets a process of its own, so its signal
handlers, loggers and caches reach no other test.
"""

import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class ForkServer:
    def __init__(self, *, with_torch=False):
        self._started_with = _start_up_variables(os.environ)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-P", __file__, *["torch"] * with_torch]
        self._server = subprocess.Popen(command, bufsize=0, **pipes)

    def can_run(self, *, cwd, timeout, env=None, **others):
        """A copy cannot have other streams or limits, nor variables that Python reads as it starts."""
        return not others and _start_up_variables(os.environ if env is None else env) == self._started_with

    def run(self, words, *, cwd, timeout, env=None):
        """Gives what `subprocess.run` gives with `capture_output` and `text`."""
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
            request = [words, os.path.abspath(cwd), dict(os.environ if env is None else env), outputs]
            self._server.stdin.write(json.dumps(request, default=os.fspath).encode() + b"\n")
            pid = int(self._server.stdout.readline())
            try:
                if not select.select([self._server.stdout], [], [], timeout)[0]:
                    raise subprocess.TimeoutExpired(words, timeout)
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                raise
            finally:
                status = self._server.stdout.readline()
            return subprocess.CompletedProcess(words, int(status), *(path.read_text() for path in outputs))

    def close(self):
        self._server.communicate()


def _import_all(package):
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if found.name.rpartition(".")[2] not in ("__main__", "worker"):
            with contextlib.suppress(ModuleNotFoundError):  # a command that needs it imports it itself
                module = importlib.import_module(found.name)
                if found.ispkg:
                    _import_all(module)


def _warm_up():
    import typer

    # The large libraries stay out: they start threads, and would add to the memory of every copy.
    sys.modules.update(large := dict.fromkeys(("numpy", "pandas", "torch")))
    _import_all(importlib.import_module("perfkit"))
    for name in large:
        del sys.modules[name]
    importlib.import_module("perfkit.render.html")._template()

    def command(number: int = 0, words: list[str] | None = None): ...

    # typer imports its converters only when it first parses a command line.
    app = typer.Typer()
    app.command()(command)
    app(["--number", "1", "--words", "a"], standalone_mode=False)


def _serve():
    """Returns only in a copy, once it has the arguments, folder, variables and streams of a request."""
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
            continue
        words, cwd, env, outputs = json.loads(line)
        for fd, (path, mode) in enumerate(zip((os.devnull, *outputs), "raa", strict=True)):
            with open(path, mode) as file:
                os.dup2(file.fileno(), fd)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.argv = ["perfkit", *words]
        return
    sys.exit()


if __name__ == "__main__":
    from perfkit.cli.main import main

    _warm_up()
    if "torch" in sys.argv:
        main = runpy.run_path(str(Path(__file__).with_name("forked_workers.py")))["adapt"](main)
    gc.freeze()  # or each copy would walk, and so copy, every object as it ends
    _serve()
    sys.exit(main())
