"""A user's own file, whose `build(config)` returns a callable or `(module, inputs)`."""

from __future__ import annotations

import dataclasses
import importlib.util
import inspect
import os
import sys
from types import ModuleType
from typing import Any, Callable

from ..errors import Refused
from .contract import Config, Source, Workload
from .files import missing_function

_CONTRACT = "Return a function that does one step, or (module, inputs) with inputs a tuple."


def prepare(source: Source, config: Config) -> Callable[[], Workload]:
    path, _, name = source.target.rpartition(":")
    script = import_script(path)
    function = getattr(script, name, None)
    label = os.path.basename(path)
    if not callable(function):
        defined = [key for key, value in vars(script).items() if inspect.isfunction(value)]
        raise Refused(missing_function(label, name, defined))
    if not _accepts(function, config):
        raise Refused(f"{name} in {label} must take one argument. Define it as {name}(config).")
    if "torch" in sys.modules:
        from .assembly import preload

        preload(dataclasses.replace(config, test="eval"))  # a callable may train with no optimizer
    return lambda: _workload(function(config), f"{name} in {label}", config)


def import_script(path: str) -> ModuleType:
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    sys.argv = [path]  # a file that parses its arguments must not see the worker's
    # Its own name lets pickle and multiprocessing find its functions, but must not hide a loaded module.
    name = os.path.splitext(os.path.basename(path))[0]
    if name in sys.modules or "." in name:
        name = "perfkit_script"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    script = sys.modules[name] = importlib.util.module_from_spec(spec)
    # From source, as Python runs a script: cached bytecode misses an edit made within the same second.
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(script))
    return script


def _accepts(function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return True  # some built-in functions have no signature
    try:
        signature.bind(*arguments)
    except TypeError:
        return False
    return True


def _workload(built: Any, builder: str, config: Config) -> Workload:
    torch = sys.modules.get("torch")
    if callable(built):
        is_module = torch is not None and isinstance(built, torch.nn.Module)
        if not _accepts(built.forward if is_module else built):
            raise Refused(f"{builder} returned something that needs arguments to run. {_CONTRACT}")
        if config.mode != "eager" or config.channels_last:
            flag = "--channels-last" if config.channels_last else f"--mode {config.mode}"
            raise Refused(
                f"{builder} returned a callable, which perfkit only calls, so {flag} would change nothing. "
                "Return (module, inputs), or leave the option out."
            )
        return Workload(built)
    if not isinstance(built, (tuple, list)) or len(built) != 2:
        raise Refused(f"{builder} returned {type(built).__name__}. {_CONTRACT}")
    module, inputs = built
    if torch is None or not isinstance(module, torch.nn.Module):
        raise Refused(f"{builder} returned a {type(module).__name__}, not a torch.nn.Module. {_CONTRACT}")
    if not isinstance(inputs, (tuple, list)):
        raise Refused(f"{builder} returned a {type(inputs).__name__} as inputs. Make it a tuple: (x,).")
    from .assembly import Model, assemble

    return assemble(Model(module, tuple(inputs)), config)
