"""Writes a row program as MLIR."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import torch

from .domain import Domain
from .scalars import CHECK, DOT, GATHER, SELECT, Expr, Load, walk

TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}


class Buffer(NamedTuple):
    """An operand: the domain's dimension for each of its own, or None where it has size 1."""

    dims: tuple[int | None, ...]
    dtype: torch.dtype


def _cast(x: str, source: torch.dtype, target: torch.dtype) -> str:
    if source.is_floating_point and target.is_floating_point:
        op = "extf" if target.itemsize > source.itemsize else "truncf"
    elif source == torch.bool:
        op = "uitofp" if target.is_floating_point else "extui"
    elif source.is_floating_point or target.is_floating_point:
        op = "fptosi" if source.is_floating_point else "sitofp"
    else:
        op = "extsi" if target.itemsize > source.itemsize else "trunci"
    return f"arith.{op} {x} : {TYPES[source]} to {TYPES[target]}"


def _constant(value: float, dtype: torch.dtype) -> str:
    if dtype == torch.bool:
        return f"arith.constant {str(value).lower()}"
    if not dtype.is_floating_point:
        return f"arith.constant {value} : {TYPES[dtype]}"
    bits = struct.pack(">d" if dtype == torch.float64 else ">f", value).hex().upper()
    return f"arith.constant 0x{bits} : {TYPES[dtype]}  // {value:.9g}"


def _emit_body(
    loads: Sequence[Load], values: Sequence[Expr], outputs: Sequence[Buffer]
) -> list[str]:
    lines: list[str] = []
    names: dict[Expr, str] = {}

    def define(text: str) -> str:
        lines.append(f"%{len(lines)} = {text}")
        return f"%{len(lines) - 1}"

    def emit(x: Expr) -> str:
        args = [names[arg] for arg in x.args]
        if x.op == "load":
            return f"%x{loads.index(x.attr)}"
        if x.op == "constant":
            return define(_constant(x.attr, x.dtype))
        if x.op == "cast":
            return define(_cast(args[0], x.args[0].dtype, x.dtype))
        if x.op in ("index", "size"):
            return define(f"arith.index_cast {define(f'softmax.{x.op} {x.attr}')} : index to i64")
        if x.op == GATHER:
            position = define(f"arith.index_cast {args[1]} : i64 to index")
            return define(f"{GATHER} {args[0]} at {position} : {TYPES[x.dtype]}")
        if x.op == CHECK:
            index, low, high = (define(f"arith.index_cast {arg} : i64 to index") for arg in args)
            lines.append(f'{CHECK} "label or index" {index} from {low} below {high}')
            return args[0]
        if x.op == DOT:
            types = ", ".join(TYPES[arg.dtype] for arg in x.args)
            return define(f"{DOT} {', '.join(args)} : {types} -> {TYPES[x.dtype]}")
        dtype = x.dtype if x.op == SELECT else x.args[0].dtype
        return define(f"{x.op} {', '.join([x.attr, *args] if x.attr else args)} : {TYPES[dtype]}")

    for x in walk(values):
        names[x] = emit(x)
    stored = [
        names[x] if x.dtype == out.dtype else define(_cast(names[x], x.dtype, out.dtype))
        for x, out in zip(values, outputs, strict=True)
    ]
    types = ", ".join(TYPES[out.dtype] for out in outputs)
    return [*lines, f"softmax.yield {', '.join(stored)} : {types}"]


def find_size(dim: int, inputs: Sequence[Buffer]) -> tuple[int, int]:
    """An input that spans a dimension of the domain, and its own dimension for that."""
    return next((n, each.dims.index(dim)) for n, each in enumerate(inputs) if dim in each.dims)


def emit(
    domain: Domain,
    loads: Sequence[Load],
    inputs: Sequence[Buffer],
    values: Sequence[Expr],
    outputs: Sequence[Buffer],
) -> str:
    """A function of one `softmax.rows`. The first inputs are those of `loads`."""

    def is_dynamic(dim: int | None) -> bool:
        return dim is not None and not isinstance(domain.sizes[dim], int)

    def type_of(buffer: Buffer) -> str:
        sizes = [1 if d is None else "?" if is_dynamic(d) else domain.sizes[d] for d in buffer.dims]
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{TYPES[buffer.dtype]}>"

    def map_of(buffer: Buffer) -> str:
        everything = ", ".join(f"d{dim}" for dim in range(len(domain.sizes)))
        own = ", ".join("0" if dim is None else f"d{dim}" for dim in buffer.dims)
        return f"affine_map<({everything}) -> ({own})>"

    def names(prefix: str, buffers: Sequence[Buffer]) -> str:
        return ", ".join(f"%{prefix}{n}" for n in range(len(buffers)))

    def types(buffers: Sequence[Buffer]) -> str:
        return ", ".join(map(type_of, buffers))

    lines = []
    for dim in filter(is_dynamic, range(len(domain.sizes))):
        number, own = find_size(dim, inputs)
        lines.append(f"%c{dim} = arith.constant {own} : index")
        lines.append(f"%n{dim} = tensor.dim %in{number}, %c{dim} : {type_of(inputs[number])}")
    for number, out in enumerate(outputs):
        sizes = ", ".join(f"%n{dim}" for dim in out.dims if is_dynamic(dim))
        lines.append(f"%out{number} = tensor.empty({sizes}) : {type_of(out)}")
    elements = ", ".join(f"%x{n}: {TYPES[each.dtype]}" for n, each in enumerate(inputs))
    side = f" side {list(domain.side)}" if domain.side else ""
    lines += [
        f"{names('y', outputs)} = softmax.rows axes {list(domain.axes)}{side}",
        f"    maps [{', '.join(map(map_of, [*inputs, *outputs]))}]",
        f"    ins({names('in', inputs)} : {types(inputs)})",
        f"    outs({names('out', outputs)} : {types(outputs)}) {{",
        f"^bb0({elements}):",
        *(f"  {line}" for line in _emit_body(loads, values, outputs)),
        "}",
        f"return {names('y', outputs)} : {types(outputs)}",
    ]
    arguments = ", ".join(f"%in{n}: {type_of(each)}" for n, each in enumerate(inputs))
    head = f"func.func @region({arguments}) -> ({types(outputs)}) {{"
    return "\n".join([head, *(f"  {line}" for line in lines), "}", ""])
