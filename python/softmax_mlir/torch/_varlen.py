"""Attention within each of several sequences that lie end to end."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._function import define
from ._arguments import check_float, check_tensor
from ._attention import attend_within
from ._layout import View
from ._operator import Operator
from ._program import ELEMENTS, Binding

_FAR = 2**30


def _write_ranges(elements: Sequence[str], before: int, after: int) -> str:
    """Each query finds its sequence by bisection. The queries also share the checks."""
    query, key, own, other = elements

    def read(value: str, place: str, of: str = "own") -> str:
        element = own if of == "own" else other
        return f"""%{value}.raw = tensor.extract %{of}[%{place}] : tensor<?x{element}>
    %{value} = arith.index_cast %{value}.raw : {element} to index"""

    def check(of: str, name: str, count: str) -> str:
        return f"""{read(f"{of}.a", "s", of)}
      {read(f"{of}.b", "s.next", of)}
      %{of}.rises = arith.cmpi ule, %{of}.a, %{of}.b : index
      %{of}.fits = arith.cmpi ule, %{of}.b, %{count} : index
      %{of}.is_valid = arith.andi %{of}.rises, %{of}.fits : i1
      cf.assert %{of}.is_valid, "{name} must not fall, and must lie from 0 to its tokens' count"
"""

    return f"""func.func @ranges(%queries: tensor<?x{query}>, %keys: tensor<?x{key}>,
    %own: tensor<?x{own}>, %other: tensor<?x{other}>) -> (tensor<?xi32>, tensor<?xi32>) {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %before = arith.constant {before} : index
  %after = arith.constant {after + 1} : index
  %count = tensor.dim %queries, %zero : tensor<?x{query}>
  %key_count = tensor.dim %keys, %zero : tensor<?x{key}>
  %entries = tensor.dim %own, %zero : tensor<?x{own}>
  %last = arith.subi %entries, %one : index
  %begins.init = tensor.empty(%count) : tensor<?xi32>
  %ends.init = tensor.empty(%count) : tensor<?xi32>
  %begins, %ends = linalg.generic {{
      indexing_maps = [affine_map<(t) -> (t)>, affine_map<(t) -> (t)>],
      iterator_types = ["parallel"]}}
      outs(%begins.init, %ends.init : tensor<?xi32>, tensor<?xi32>) {{
  ^bb0(%old_begin: i32, %old_end: i32):
    %t = linalg.index 0 : index
    scf.for %s = %t to %last step %count {{
      %s.next = arith.addi %s, %one : index
      {check("own", "cu_seq_q", "count")}
      {check("other", "cu_seq_k", "key_count")}
    }}
    %found:2 = scf.while (%low = %zero, %high = %last) : (index, index) -> (index, index) {{
      %goes_on = arith.cmpi slt, %low, %high : index
      scf.condition(%goes_on) %low, %high : index, index
    }} do {{
    ^bb0(%low: index, %high: index):
      %both = arith.addi %low, %high : index
      %middle = arith.shrui %both, %one : index
      %middle.next = arith.addi %middle, %one : index
      {read("bound", "middle.next")}
      %is_past = arith.cmpi sge, %t, %bound : index
      %higher = arith.select %is_past, %middle.next, %low : index
      %lower = arith.select %is_past, %high, %middle : index
      scf.yield %higher, %lower : index, index
    }}
    %beyond = arith.addi %found#0, %one : index
    %next = arith.minsi %beyond, %last : index
    {read("start", "found#0")}
    {read("stop", "next")}
    {read("lowest", "found#0", "other")}
    {read("highest", "next", "other")}
    %from_end = arith.subi %t, %stop : index
    %diagonal = arith.addi %highest, %from_end : index
    %left = arith.subi %diagonal, %before : index
    %right = arith.addi %diagonal, %after : index
    %first = arith.maxsi %lowest, %left : index
    %end = arith.minsi %highest, %right : index
    %has_started = arith.cmpi sge, %t, %start : index
    %own_end = arith.select %has_started, %end, %zero : index
    %begin_word = arith.index_cast %first : index to i32
    %end_word = arith.index_cast %own_end : index to i32
    linalg.yield %begin_word, %end_word : i32, i32
  }} -> (tensor<?xi32>, tensor<?xi32>)
  return %begins, %ends : tensor<?xi32>, tensor<?xi32>
}}"""


class _Ranges(Operator):
    """Where each query's keys begin and end. A sequence's last query stands at its last key."""

    def allocate(self, query: Tensor, *args: Any) -> tuple[Tensor, ...]:
        return tuple(query.new_empty((query.shape[0], 1), dtype=torch.int32) for _ in range(2))

    def bind(self, ranges: tuple[Tensor, ...], *args: Any) -> Binding:
        text = _write_ranges([ELEMENTS[x.dtype] for x in args[:4]], *args[4:])
        pairs = [(x, View((x.shape[0],), x.stride()[:1])) for x in (*args[:4], *ranges)]
        names = "query", "key", "cu_seq_q", "cu_seq_k"
        return Binding(define(text, names=names), pairs[:4], pairs[4:])

    def formula(self, query: Tensor, _: Tensor, *args: Any) -> tuple[Tensor, ...]:
        own, other, before, after = args
        t = torch.arange(query.shape[0], device=query.device)[:, None]
        diagonal = t - own[1:] + other[1:]
        ends = other[:-1].maximum(diagonal - before), other[1:].minimum(diagonal + after + 1)
        return tuple((x * ((own[:-1] <= t) & (t < own[1:]))).sum(1, True).int() for x in ends)


_ranges = _Ranges(
    "_ranges",
    "(Tensor query, Tensor key, Tensor cu_seq_q, Tensor cu_seq_k, int before, int after)"
    " -> (Tensor, Tensor)",
).op


def find_ranges(
    query: Tensor, key: Tensor, bounds: Sequence[Tensor], window_size: Sequence[int] = (-1, -1)
) -> Sequence[Tensor]:
    """The tokens come first in `query` and `key`."""
    for name, each in zip(("cu_seq_q", "cu_seq_k"), bounds, strict=True):
        check_tensor(name, each)
        if each.dtype not in (torch.int32, torch.int64):
            raise TypeError(f"{name} must hold int32 or int64, not {each.dtype}")
        if each.dim() != 1 or each.shape != bounds[0].shape or each.shape[0] == 0:
            raise ValueError(
                f"{name} must have one more entry than there are sequences, "
                f"not shape {tuple(each.shape)}"
            )
    if len(window_size) != 2 or min(window_size) < -1:
        raise ValueError(f"window_size must be two numbers, from -1 up, not {window_size}")
    left, right = (_FAR if size < 0 else min(size, _FAR) for size in window_size)
    found: Sequence[Tensor] = _ranges(query.detach(), key.detach(), *bounds, left, right)
    return found


def varlen_attn(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seq_q: Tensor,
    cu_seq_k: Tensor,
    max_q: int,
    max_k: int,
    *,
    return_aux: Any = None,
    scale: float | None = None,
    window_size: tuple[int, int] = (-1, -1),
) -> Any:
    """Takes the arguments of `torch.nn.attention.varlen.varlen_attn`. It needs no maxima."""
    for name, each in (("query", query), ("key", key), ("value", value)):
        check_tensor(name, each)
        check_float(name, each)
        if each.dim() != 3 or each.shape[2] == 0:
            raise ValueError(
                f"{name} must have the shape (tokens, heads, size), not {tuple(each.shape)}"
            )
    ranges = find_ranges(query, key, (cu_seq_q, cu_seq_k), window_size)
    operands = (each.transpose(0, 1).unsqueeze(0) for each in (query, key, value))
    options = False, scale, True, False, None, 0.0
    result, logsumexp = attend_within((*operands, None), ranges, options, return_logsumexp=True)
    result = result.squeeze(0).transpose(0, 1).contiguous()
    return (result, logsumexp.squeeze(0)) if return_aux and return_aux.lse else result
