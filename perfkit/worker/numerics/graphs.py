"""The layers of a saved model, where hooks never fire: its graph still says which module made each value."""

from __future__ import annotations

import re
from typing import Any, Callable

import torch

Keep = Callable[[str, str, Any], None]  # a module's name, its type and its output
_LEVEL = re.compile(r"([^.()]+)\(([^()]*)\)")  # of "block(Block).dense(Linear)"


def has_graph(module: Any) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return any(True for _ in module.children())  # freezing leaves none
    return isinstance(module, torch.fx.GraphModule) and any(
        node.op == "call_function" and isinstance(node.target, torch._ops.OpOverload)
        for node in module.graph.nodes
    )


def constants_of(module: Any) -> dict[str, torch.Tensor]:
    """A frozen module's weights, which have lost their names."""
    if not isinstance(module, torch.jit.ScriptModule):
        return {}
    graph: Any = module.graph
    values = (node.output().toIValue() for node in graph.findAllNodes("prim::Constant"))
    tensors = (value for value in values if isinstance(value, torch.Tensor))
    return {f"constant {number}": tensor for number, tensor in enumerate(tensors)}


def visit(module: Any, inputs: tuple[Any, ...], keep: Keep) -> None:
    if isinstance(module, torch.jit.ScriptModule):
        _visit_torchscript(module, inputs, keep)
    else:
        _visit_program(module, inputs, keep)


def _visit_program(module: Any, inputs: tuple[Any, ...], keep: Keep) -> None:
    """A module's output is taken to be its last operator's."""
    last: dict[str, tuple[Any, str, str]] = {}
    for node in module.graph.nodes:
        if node.op == "call_function" and node.users:
            for call, (name, kind) in (node.meta.get("nn_module_stack") or {}).items():
                last[call] = (node, name, str(getattr(kind, "__name__", kind)).rpartition(".")[2])
    ends: dict[Any, list[tuple[str, str]]] = {}
    for node, name, kind in reversed(list(last.values())):  # inner modules finish first
        if name:
            ends.setdefault(node, []).append((name, kind))

    class Watcher(torch.fx.Interpreter):
        def run_node(self, node: Any) -> Any:
            value = super().run_node(node)
            for name, kind in ends.get(node, ()):
                keep(name, kind, value)
            return value

    Watcher(module).run(*inputs)


def _visit_torchscript(module: Any, inputs: tuple[Any, ...], keep: Keep) -> None:
    """Runs a copy of the graph that also returns each module's last tensor."""
    graph = module.inlined_graph.copy()
    known = dict(module.named_modules())
    last: dict[str, tuple[Any, str]] = {}
    for node in graph.nodes():
        tensors = [value for value in node.outputs() if value.type().kind() == "TensorType"]
        if len(tensors) != 1 or node.kind() in ("prim::GetAttr", "prim::Constant"):
            continue
        path = _LEVEL.findall(node.getModuleHierarchy())
        for depth in range(len(path), 0, -1):
            name = ".".join(level for level, _ in path[:depth])
            if name in known:
                last.pop(name, None)  # so that the order is that of finishing
                last[name] = (tensors[0], path[depth - 1][1])
    copies = []
    for value, _ in last.values():
        # A copy, as the next operator may work in place.
        no_format = graph.create("prim::Constant").insertAfter(value.node())
        no_format.output().setType(torch._C.NoneType.get())
        copies.append(
            graph.create("aten::clone", [value, no_format.output()]).insertAfter(no_format).output()
        )
    graph.eraseOutput(0)
    for copy in copies:
        graph.registerOutput(copy)
    graph.makeMultiOutputIntoTuple()
    with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        values = torch._C._create_function_from_graph("layers", graph)(module._c, *inputs)
    for (name, (_, kind)), value in zip(last.items(), values):
        keep(name, kind, value)
