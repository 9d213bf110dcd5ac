"""Attention with soft-capped scores, forward, that also gives the logsumexp of each query.

A sink is one more logit in the sum, so it scales the result by `sigmoid(logsumexp - sink)`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._function import define
from ._arguments import check_float, get_computing_dtype
from ._attention import NAMES, allocate_result, cast_operands, view_operands
from ._layout import View
from ._operator import Operator
from ._program import ELEMENTS, Binding, TensorType, write_names, write_types

_MINUS_INFINITY = {"f32": "0xFF800000", "f64": "0xFFF0000000000000"}


def _write_map(view: View, last: Sequence[int | None], query: View) -> str:
    """`last` has the dimensions of the domain that the view's last two lie along."""
    shared, rank = view.static - query.static, len(query.sizes) + 2
    batch = [None if d in shared else d for d in range(len(view.sizes) - 2)]
    own = ", ".join("0" if d is None else f"d{d}" for d in [*batch, *last])
    return f"affine_map<({', '.join(f'd{d}' for d in range(rank))}) -> ({own})>"


def _write_body(
    types: Sequence[TensorType], wide: str, is_causal: bool, scale: float, softcap: float | None
) -> list[str]:
    narrow, query = types[0].element, len(types[0].view.sizes) - 2
    lines = [
        f"%hidden = arith.constant {_MINUS_INFINITY[wide]} : {wide}",
        f"%zero = arith.constant 0.0 : {wide}",
        f"%scale = arith.constant {scale / (softcap or 1):.17e} : {wide}",
        f"%dot = softmax.dot %query.i, %key.i : {narrow}, {narrow} -> {wide}",
        f"%scaled = arith.mulf %dot, %scale : {wide}",
    ]

    def cast(name: str, source: str, target: str) -> str:
        if source == target:
            return name
        op = "extf" if target == wide and source != "f64" else "truncf"
        lines.append(f"%{name}.{target} = arith.{op} %{name} : {source} to {target}")
        return f"{name}.{target}"

    score = "scaled"
    if softcap:
        lines += [
            f"%cap = arith.constant {softcap:.17e} : {wide}",
            f"%tanh = math.tanh %scaled : {wide}",
            f"%capped = arith.mulf %tanh, %cap : {wide}",
        ]
        score = "capped"
    for mask in types[3:]:
        bias = cast("attn_mask.i", mask.element, wide)
        lines.append(f"%biased = arith.addf %{score}, %{bias} : {wide}")
        score = "biased"
    if is_causal:
        lines += [
            f"%i = softmax.index {query}",
            f"%j = softmax.index {query + 1}",
            "%is_seen = arith.cmpi sle, %j, %i : index",
            f"%seen = arith.select %is_seen, %{score}, %hidden : {wide}",
        ]
        score = "seen"
    value = cast("value.i", narrow, wide)
    lines += [
        f"%e = math.exp %{score} : {wide}",
        f"%total = softmax.sum %e : {wide}",
        f"%p = arith.divf %e, %total : {wide}",
        f"%term = arith.mulf %p, %{value} : {wide}",
        f"%mean = softmax.sum %term : {wide}",
        f"%is_blind = arith.cmpf oeq, %total, %zero : {wide}",
        f"%safe = arith.select %is_blind, %zero, %mean : {wide}",
        f"%log = math.log %total : {wide}",
    ]
    result = cast("safe", wide, narrow)
    return [*lines, f"softmax.yield %{result}, %log : {narrow}, {wide}"]


class _CappedAttention(Operator):
    """Heads may be grouped, the mask is added, and `is_causal` aligns at the top left.

    No named op caps its scores, so this is a row program.
    """

    def allocate(self, query: Tensor, key: Tensor, value: Tensor, *args: Any) -> tuple[Tensor, ...]:
        check_float("attn_mask", args[0])
        result = allocate_result(query, key, value, args[0], enable_gqa=True)
        wide = get_computing_dtype(query.dtype)
        return result, torch.empty_like(result[..., :1], dtype=wide)

    def bind(self, results: tuple[Tensor, ...], *args: Any) -> Binding:
        *tensors, is_causal, scale, softcap = args
        inputs, outputs = view_operands(results, tensors)
        ins, outs = ([TensorType(v, ELEMENTS[t.dtype]) for t, v in x] for x in (inputs, outputs))
        names, rank = NAMES[: len(ins)], len(ins[0].view.sizes) + 2
        query, key, depth, feature = range(rank - 4, rank)
        places: list[tuple[int | None, int | None]] = [(query, depth), (key, depth), (key, feature)]
        places += [(None if query in mask.view.static else query, key) for mask in ins[3:]]
        places += [(query, feature), (query, None)]
        pairs = zip(ins + outs, places, strict=True)
        maps = [_write_map(each.view, last, ins[0].view) for each, last in pairs]

        dynamic = [d for d in range(query + 1) if d not in ins[0].view.static]
        lines = [f"%c{d} = arith.constant {d} : index" for d in dynamic]
        lines += [f"%n{d} = tensor.dim %query, %c{d} : {ins[0]}" for d in dynamic]
        sizes = write_names(f"n{d}" for d in dynamic)
        lines += [f"%out{n} = tensor.empty({sizes}) : {each}" for n, each in enumerate(outs)]
        typed = list(zip(names, ins, strict=True))
        lines += [
            f"%result:2 = softmax.rows axis {key} side [{depth}, {feature}]",
            f"    maps [{', '.join(maps)}]",
            f"    ins({write_names(names)} : {write_types(ins)})",
            f"    outs(%out0, %out1 : {write_types(outs)}) {{",
            f"^bb0({', '.join(f'%{name}.i: {each.element}' for name, each in typed)}):",
            *_write_body(ins, outs[1].element, is_causal, scale, softcap),
            "}",
            f"return %result#0, %result#1 : {write_types(outs)}",
        ]
        arguments = ", ".join(f"%{name}: {each}" for name, each in typed)
        head = f"func.func @capped_attention({arguments}) -> ({write_types(outs)}) {{"
        return Binding(define("\n".join([head, *lines, "}"]), names=names), inputs, outputs)

    def apply_autocast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return cast_operands(args)


capped_attention = _CappedAttention(
    "_capped_attention",
    "(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal, float scale,"
    " float? softcap) -> (Tensor, Tensor)",
    autocast=["cpu", "cuda"],
).op
