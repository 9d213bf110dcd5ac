"""Writes a program with no reductions as ATen ops, which Inductor fuses with their neighbours."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from .carriers import Insert
from .emit import TYPES
from .forms import aten, prims

Op = Mapping[str, Any]

DTYPES = {name: dtype for dtype, name in TYPES.items()}
_FUNCTIONS = ("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "rsqrt", "tanh", "erf")
_TARGETS = {
    "arith.addf": aten.add.Tensor,
    "arith.subf": aten.sub.Tensor,
    "arith.mulf": aten.mul.Tensor,
    "arith.divf": aten.div.Tensor,
    "arith.negf": aten.neg.default,
    "arith.maximumf": aten.maximum.default,
    "arith.minimumf": aten.minimum.default,
    "arith.select": aten.where.self,
    "arith.andi": aten.bitwise_and.Tensor,
    "arith.ori": aten.bitwise_or.Tensor,
    "arith.xori": aten.bitwise_xor.Tensor,
    "math.absf": aten.abs.default,
    "oeq": aten.eq.Tensor,
    "une": aten.ne.Tensor,
    "olt": aten.lt.Tensor,
    "ole": aten.le.Tensor,
    "ogt": aten.gt.Tensor,
    "oge": aten.ge.Tensor,
} | {f"math.{name}": getattr(aten, name).default for name in _FUNCTIONS}
_CASTS = ("arith.extf", "arith.truncf", "arith.uitofp")


def read_constant(op: Op) -> Any:
    return struct.unpack("d", struct.pack("q", op["bits"]))[0] if "bits" in op else op["value"]


def _name(op: Op) -> str:
    return str(op.get("predicate", op["op"]))


def can_inline(callee: Op) -> bool:
    """Inductor would skip a rounding to 16 bits that is not a result's."""
    if not callee["body"]:
        return False
    *ops, _ = callee["body"]
    used = {number for op in ops for number in op["operands"]}
    return all(
        _name(op) in (*_TARGETS, *_CASTS, "arith.constant")
        and op["results"][0]["element"] in DTYPES
        and not (
            _name(op) == "arith.truncf" and number in used and "16" in op["results"][0]["element"]
        )
        for number, op in enumerate(ops, len(callee["maps"]) - len(callee["results"]))
    )


def _arrange(
    insert: Insert, x: Node, own: Sequence[int | None], wanted: Sequence[int | None]
) -> Node:
    """`x` has the domain's dimensions `own`. Those of `wanted` that it lacks get size 1."""
    kept = [dim for dim in own if dim is not None and dim in wanted]
    if units := [n for n, dim in enumerate(own) if dim not in kept]:
        x = insert(aten.squeeze.dims, x, units)
    order = [kept.index(dim) for dim in wanted if dim in kept]
    if order != sorted(order):
        x = insert(aten.permute.default, x, order)
    for n, dim in enumerate(wanted):
        if dim not in kept:
            x = insert(aten.unsqueeze.default, x, n)
    return x


def inline(insert: Insert, callee: Op, inputs: Sequence[Node], sizes: Sequence[Any]) -> list[Node]:
    """The results, for a domain with these sizes."""
    domain, device = range(len(sizes)), inputs[0].meta["val"].device
    values = [
        _arrange(insert, x, own, domain) for x, own in zip(inputs, callee["maps"], strict=False)
    ]
    *ops, last = callee["body"]
    for op in ops:
        operands, dtype = [values[n] for n in op["operands"]], DTYPES[op["results"][0]["element"]]
        if op["op"] == "arith.constant":
            number = bool(op["value"]) if dtype == torch.bool else read_constant(op)
            values.append(insert(aten.full.default, [], number, dtype=dtype, device=device))
        elif op["op"] in _CASTS:
            values.append(insert(prims.convert_element_type.default, *operands, dtype))
        else:
            values.append(insert(_TARGETS[_name(op)], *operands))
    results = []
    for number, own in zip(last["operands"], callee["maps"][len(inputs) :], strict=True):
        whole = insert(aten.expand.default, values[number], list(sizes))
        placed = _arrange(insert, whole, domain, own)
        results.append(insert(aten.clone.default, placed, memory_format=torch.contiguous_format))
    return results
