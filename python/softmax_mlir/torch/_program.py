"""Writes the IR for a call, with dynamic sizes, and launches it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch

from .._function import Function, define
from ._layout import Operand, Role, View, fold

_ELEMENTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int32: "i32",
    torch.int64: "i64",
}
# The operands that a named op takes after a keyword.
_KEYWORDS = ("weight", "pos_weight", "temperature", "offset")

_Facts = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]


class TensorType(NamedTuple):
    view: View
    element: str

    def __str__(self) -> str:
        sizes = [
            str(size) if d in self.view.static else "?" for d, size in enumerate(self.view.sizes)
        ]
        return f"tensor<{'x'.join([*sizes, self.element])}>"


class _Plan(NamedTuple):
    function: Function
    input_count: int
    changes: list[tuple[int, View]]
    """The operands that folding gave another view, by their number."""


def _write_types(types: Iterable[TensorType]) -> str:
    return ", ".join(map(str, types))


def _write_names(names: Iterable[str]) -> str:
    return ", ".join(f"%{name}" for name in names)


class Program:
    """A function of one named op. The first input gives the domain."""

    def __init__(self, op: str, inputs: Mapping[str, Role], outputs: Mapping[str, Role]) -> None:
        self.op, self.inputs, self.outputs = op, inputs, outputs
        self._get_plan = functools.lru_cache(1024)(self._make_plan)

    def launch(self, axes: tuple[int, ...], options: str, *tensors: torch.Tensor | None) -> None:
        """Takes the inputs, then the outputs. None leaves out an input, or drops a result."""
        facts = [t if t is None else (t.shape, t.stride(), t.dtype) for t in tensors]
        function, count, changes = self._get_plan(axes, options, *facts)
        given = [t for t in tensors if t is not None]
        for n, view in changes:
            given[n] = given[n].as_strided(view.sizes, view.strides)
        function._launch(*given[:count], out=given[count:])

    def write_op(self, types: Mapping[str, TensorType], axes: Sequence[int], options: str) -> str:
        """The IR that defines the outputs. `types` has those of the operands that were given."""
        given = [name for name in self.inputs if name in types]
        words = [f"softmax.{self.op}", _write_names(n for n in given if n not in _KEYWORDS)]
        words += [f"axes {list(axes)}"] if axes else []
        words += [options]
        words += [f"{name} %{name}" for name in given if name in _KEYWORDS]
        return (
            f"{_write_names(self.outputs)} = {' '.join(words)}"
            f" : {_write_types(types[name] for name in given)}"
            f" -> {_write_types(types.get(name, types[given[0]]) for name in self.outputs)}"
        )

    def _make_plan(self, axes: tuple[int, ...], options: str, *facts: _Facts | None) -> _Plan:
        roles = {**self.inputs, **self.outputs}
        given = {name: each for name, each in zip(roles, facts, strict=True) if each}
        operands = [
            Operand(name, roles[name], View(tuple(sizes), strides))
            for name, (sizes, strides, _) in given.items()
        ]
        views, folded_axes = fold(operands, axes)
        types = {
            name: TensorType(view, _ELEMENTS[dtype])
            for (name, (*_, dtype)), view in zip(given.items(), views, strict=True)
        }

        inputs = [name for name in self.inputs if name in given]
        outputs = [name for name in self.outputs if name in given]
        arguments = ", ".join(f"%{name}: {types[name]}" for name in inputs)
        results = _write_types(types[name] for name in outputs)
        text = f"""func.func @{self.op}({arguments}) -> ({results}) {{
  {self.write_op(types, folded_axes, options)}
  return {_write_names(outputs)} : {results}
}}
"""
        changes = [(n, view) for n, view in enumerate(views) if view != operands[n].view]
        return _Plan(define(text, names=inputs), len(inputs), changes)
