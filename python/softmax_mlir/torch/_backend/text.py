"""Writes ops on tensors as the lines of one MLIR function."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sympy
import torch

from .domain import Domain, Shape, Size
from .emit import TYPES, emit_body
from .scalars import Expr

# For each dimension of a tensor: the domain's that it runs along, or None where it has size 1.
Dims = Sequence[int | None]


class Value(NamedTuple):
    """A tensor in the function."""

    name: str
    shape: Shape
    dtype: torch.dtype

    @property
    def type(self) -> str:
        sizes = [size if isinstance(size, int) else "?" for size in self.shape]
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{TYPES[self.dtype]}>"


def _list(values: Sequence[Value]) -> str:
    return f"{', '.join(x.name for x in values)} : {', '.join(x.type for x in values)}"


def _maps(rank: int, operands: Iterable[Dims]) -> str:
    everything = ", ".join(f"d{dim}" for dim in range(rank))
    owns = (", ".join("0" if dim is None else f"d{dim}" for dim in dims) for dims in operands)
    return "[" + ", ".join(f"affine_map<({everything}) -> ({own})>" for own in owns) + "]"


def _group(fine: Shape, coarse: Shape) -> list[list[int]] | None:
    """The runs of `fine` whose products are the sizes of `coarse`."""
    groups: list[list[int]] = []
    start = 0
    for size in coarse:
        end = start + 1
        while sympy.expand(math.prod(fine[start:end]) - size) != 0 and end <= len(fine):
            end += 1
        if end > len(fine):
            return None
        groups.append(list(range(start, end)))
        start = end
    if any(size != 1 for size in fine[start:]):
        return None
    if groups:
        groups[-1] += range(start, len(fine))
    return groups


class Text:
    """Each symbolic size is an argument. Set `marks` and `place` for the ops that follow."""

    def __init__(self) -> None:
        self.sizes: dict[Size, str] = {}
        self.marks: dict[str, int] = {}
        self.place = ""
        self._lines: list[str] = []

    def _define(self, text: str) -> str:
        self._lines.append(f'%v{len(self._lines)} = {text} loc("{self.place}")')
        return f"%v{len(self._lines) - 1}"

    def _attributes(self) -> str:
        return ", ".join(f"softmax.{name} = {number}" for name, number in self.marks.items())

    def _size(self, size: Size) -> str:
        return self.sizes.setdefault(size, f"%n{len(self.sizes)}")

    def _empty(self, shape: Shape, dtype: torch.dtype) -> Value:
        sizes = ", ".join(self._size(size) for size in shape if not isinstance(size, int))
        model = Value("", shape, dtype)
        return model._replace(name=self._define(f"tensor.empty({sizes}) : {model.type}"))

    def rows(
        self,
        domain: Domain,
        inputs: Sequence[tuple[Value, Dims]],
        value: Expr,
        dims: Dims,
        dtype: torch.dtype,
    ) -> Value:
        """A row program that gives `value`. Its loads are numbers of `inputs`."""
        init = self._empty(tuple(1 if dim is None else domain.sizes[dim] for dim in dims), dtype)
        tensors = [tensor for tensor, _ in inputs]
        elements = ", ".join(f"%x{n}: {TYPES[x.dtype]}" for n, x in enumerate(tensors))
        head = [
            f"softmax.rows axes {list(domain.axes)}",
            f"side {list(domain.side)}" if domain.side else "",
            f"maps {_maps(len(domain.sizes), [*(own for _, own in inputs), dims])}",
            f"ins({_list(tensors)})" if tensors else "",
            f"outs({_list([init])}) attributes {{{self._attributes()}}} {{\n^bb0({elements}):",
        ]
        body = "".join(f'\n  {line} loc("{self.place}")' for line in emit_body(value, dtype))
        return init._replace(name=self._define(f"{' '.join(head)}{body}\n}}"))

    def product(self, sizes: Shape, operands: Sequence[tuple[Value, Dims]], dims: Dims) -> Value:
        """A matrix product, which sums along the last of `sizes`."""
        tensors = [tensor for tensor, _ in operands]
        init = self._empty(tuple(sizes[dim or 0] for dim in dims), tensors[0].dtype)
        element = TYPES[init.dtype]
        zero = self._define(f"arith.constant 0.0 : {element}")
        fill = f"linalg.fill ins({zero} : {element}) outs({_list([init])}) -> {init.type}"
        start = init._replace(name=self._define(fill))
        kinds = ", ".join(['"parallel"'] * (len(sizes) - 1) + ['"reduction"'])
        maps = _maps(len(sizes), [*(own for _, own in operands), dims])
        name = self._define(
            f"""linalg.generic {{indexing_maps = {maps}, iterator_types = [{kinds}]}}
    ins({_list(tensors)}) outs({_list([start])}) attrs = {{{self._attributes()}}} {{
^bb0(%x: {element}, %y: {element}, %sum: {element}):
  %term = arith.mulf %x, %y : {element} loc("{self.place}")
  %next = arith.addf %sum, %term : {element} loc("{self.place}")
  linalg.yield %next : {element}
}} -> {init.type}"""
        )
        return init._replace(name=name)

    def reshape(self, x: Value, shape: Shape) -> Value:
        result, marks = Value("", shape, x.dtype), f"{{{self._attributes()}}}"
        sizes = [str(size) if isinstance(size, int) else self._size(size) for size in shape]
        if len(shape) < len(x.shape) and (groups := _group(x.shape, shape)) is not None:
            text = f"tensor.collapse_shape {x.name} {groups} {marks} : {x.type} into"
        elif len(shape) > len(x.shape) and (groups := _group(shape, x.shape)) is not None:
            wanted = f"output_shape [{', '.join(sizes)}]"
            text = f"tensor.expand_shape {x.name} {groups} {wanted} {marks} : {x.type} into"
        else:
            sizes = [
                size if size.startswith("%") else self._define(f"arith.constant {size} : index")
                for size in sizes
            ]
            kind = f"tensor<{len(sizes)}xindex>"
            listed = self._define(f"tensor.from_elements {', '.join(sizes)} : {kind}")
            text = f"tensor.reshape {x.name}({listed}) {marks} : ({x.type}, {kind}) ->"
        return result._replace(name=self._define(f"{text} {result.type}"))

    def foreign(
        self,
        role: str,
        label: str,
        data: Sequence[Value],
        others: Sequence[Value],
        shape: Shape,
        dtype: torch.dtype,
    ) -> Value:
        init = self._empty(shape, dtype)
        words = [
            f'softmax.foreign "{label}" {role}',
            f"({_list(data)})" if data else "",
            f"with ({_list(others)})" if others else "",
            f"outs({_list([init])}) {{{self._attributes()}}} -> {init.type}",
        ]
        return init._replace(name=self._define(" ".join(words)))

    def finish(self, results: Sequence[Value]) -> str:
        arguments = ", ".join(f"{name}: index" for name in self.sizes.values())
        head = f"func.func @graph({arguments}) -> ({', '.join(x.type for x in results)}) {{"
        return "\n".join([head, *self._lines, f"return {_list(results) if results else ''}", "}"])
