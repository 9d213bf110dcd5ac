"""Writes the body of a row program as MLIR."""

import struct

import torch

from .scalars import CHECK, DOT, GATHER, SELECT, Expr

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


def _cast(x: str, source: torch.dtype, target: torch.dtype, mark: str = "") -> str:
    if source.is_floating_point and target.is_floating_point:
        op = "extf" if target.itemsize > source.itemsize else "truncf"
    elif source == torch.bool:
        op = "uitofp" if target.is_floating_point else "extui"
    elif source.is_floating_point or target.is_floating_point:
        op = "fptosi" if source.is_floating_point else "sitofp"
    else:
        op = "extsi" if target.itemsize > source.itemsize else "trunci"
    marks = f" {{softmax.{mark}}}" if mark and op == "truncf" else ""
    return f"arith.{op} {x}{marks} : {TYPES[source]} to {TYPES[target]}"


def _constant(value: float, dtype: torch.dtype) -> str:
    if dtype == torch.bool:
        return f"arith.constant {str(value).lower()}"
    if not dtype.is_floating_point:
        return f"arith.constant {value} : {TYPES[dtype]}"
    bits = struct.pack(">d" if dtype == torch.float64 else ">f", value).hex().upper()
    return f"arith.constant 0x{bits} : {TYPES[dtype]}"


def emit_body(value: Expr, dtype: torch.dtype) -> list[str]:
    """The ops that yield `value` as an element of type `dtype`."""
    lines: list[str] = []
    names: dict[Expr, str] = {}

    def define(text: str) -> str:
        lines.append(f"%{len(lines)} = {text}")
        return f"%{len(lines) - 1}"

    def get(x: Expr) -> str:
        if x not in names:
            names[x] = emit(x)
        return names[x]

    def emit(x: Expr) -> str:
        args = [get(arg) for arg in x.args]
        if x.op == "load":
            return f"%x{x.attr}"
        if x.op == "constant":
            return define(_constant(x.attr, x.dtype))
        if x.op == "cast":
            return define(_cast(args[0], x.args[0].dtype, x.dtype, "deliberate" if x.attr else ""))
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

    # What is only widened again needs no second rounding.
    if value.op == "cast" and value.args[0].dtype == dtype and dtype.is_floating_point:
        value = value.args[0]
    stored = get(value)
    if value.dtype != dtype:
        stored = define(_cast(stored, value.dtype, dtype, "storage"))
    return [*lines, f"softmax.yield {stored} : {TYPES[dtype]}"]
