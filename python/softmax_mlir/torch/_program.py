"""Writes the IR for a call. Sizes are dynamic, so that new shapes compile nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch

from .._function import Function, define
from ._layout import Operand, Role, View, fold

ELEMENTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bool: "i1",
    torch.int32: "i32",
    torch.int64: "i64",
}
# The operands that a named op takes after a keyword.
_KEYWORDS = ("weight", "pos_weight", "temperature", "offset")


class TensorType(NamedTuple):
    view: View
    element: str

    def __str__(self) -> str:
        sizes = [
            str(size) if d in self.view.static else "?" for d, size in enumerate(self.view.sizes)
        ]
        return f"tensor<{'x'.join([*sizes, self.element])}>"


class Binding(NamedTuple):
    function: Function
    inputs: list[tuple[torch.Tensor, View]]
    """Each operand, and the view of it that the function takes."""
    outputs: list[tuple[torch.Tensor, View]]


def write_types(types: Iterable[TensorType]) -> str:
    return ", ".join(map(str, types))


def write_names(names: Iterable[str]) -> str:
    return ", ".join(f"%{name}" for name in names)


class Program:
    """A function of one named op. The first input gives the domain."""

    def __init__(self, op: str, inputs: Mapping[str, Role], outputs: Mapping[str, Role]) -> None:
        self.op, self.inputs, self.outputs = op, inputs, outputs

    def write_op(self, types: Mapping[str, TensorType], axes: Sequence[int], options: str) -> str:
        """The IR that defines the outputs. `types` has those of the operands that were given."""
        given = [name for name in self.inputs if name in types]
        words = [f"softmax.{self.op}", write_names(n for n in given if n not in _KEYWORDS)]
        words += [f"axes {list(axes)}"] if axes else []
        words += [options]
        words += [f"{name} %{name}" for name in given if name in _KEYWORDS]
        return (
            f"{write_names(self.outputs)} = {' '.join(words)}"
            f" : {write_types(types[name] for name in given)}"
            f" -> {write_types(types.get(name, types[given[0]]) for name in self.outputs)}"
        )

    def bind(self, axes: Sequence[int], options: str, *tensors: torch.Tensor | None) -> Binding:
        """Takes the inputs, then the outputs. None leaves out an input, or drops a result."""
        roles = {**self.inputs, **self.outputs}
        given = {name: t for name, t in zip(roles, tensors, strict=True) if t is not None}
        operands = [Operand(name, roles[name], View.of(t)) for name, t in given.items()]
        views, folded_axes = fold(operands, axes)
        pairs = list(zip(given.values(), views, strict=True))
        types = {
            name: TensorType(view, ELEMENTS[t.dtype])
            for name, (t, view) in zip(given, pairs, strict=True)
        }

        inputs = [name for name in self.inputs if name in given]
        outputs = [name for name in self.outputs if name in given]
        arguments = ", ".join(f"%{name}: {types[name]}" for name in inputs)
        results = write_types(types[name] for name in outputs)
        text = f"""func.func @{self.op}({arguments}) -> ({results}) {{
  {self.write_op(types, folded_axes, options)}
  return {write_names(outputs)} : {results}
}}
"""
        return Binding(define(text, names=inputs), pairs[: len(inputs)], pairs[len(inputs) :])
