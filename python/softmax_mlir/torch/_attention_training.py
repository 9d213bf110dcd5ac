"""Attention with all its options, and its gradients. No named op has them, so it is a row program.

Each tensor has the batch and two more dimensions. So what is per query ends in a 1.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._attention import RESULTS, SAVED, Operand, Options, Program, get_gain, get_threshold
from .._function import define
from ._arguments import check_float, check_storage, get_computing_dtype
from ._attention_operands import allocate_result, cast_operands, check_broadcast, fold_batch
from ._layout import View
from ._operator import Operator
from ._program import ELEMENTS, Binding

_OPERANDS = (
    "Tensor query, Tensor key, Tensor value, Tensor? attn_mask, Tensor? slopes, Tensor? seeds,"
    " Tensor? begins, Tensor? ends"
)
_OPTIONS = (
    "bool is_causal, float scale, bool enable_gqa, bool lower_right,"
    " float? softcap, float dropout_p"
)
_INPUTS = ("query", "key", "value", "bias", "slopes", "seeds", "begins", "ends")
_DIFFERENTIABLE = _INPUTS[:5]
# Each tensor's last dimensions, counted from the query's in the domain.
_PLACES: dict[str, tuple[int, ...]] = {"query": (0, 2), "key": (1, 2), "value": (1, 3)}
_PLACES |= {"mask": (0, 1), "bias": (0, 1), "result": (0, 3), "begins": (0,), "ends": (0,)}


class _Layout:
    """Views of a call's tensors, by name. A gradient has the name of its tensor after `grad_`."""

    def __init__(self, tensors: Mapping[str, Tensor | None], options: Sequence[Any]) -> None:
        self._tensors = {
            "mask" if each.dtype == torch.bool else name: each
            for name, each in tensors.items()
            if each is not None
        }
        self._numbers = {name: n for n, name in enumerate(self._tensors)}
        keys = [n for name, n in self._numbers.items() if name.endswith(("key", "value"))]
        self._batch, self._shared = fold_batch(
            self._tensors["result"], [*self._tensors.values()], keys
        )
        is_causal, scale, _, lower_right, softcap, dropout = options
        self.inputs = [name for name in self._tensors if name in (*_INPUTS, "mask")]
        self.program = Program(
            {name: self._describe(name)[0] for name in self.inputs},
            self._describe("result")[0],
            self._describe("total")[0],
            Options(scale, softcap, (None, 0 if is_causal else None), lower_right, dropout),
        )

    def _describe(self, name: str) -> tuple[Operand, View]:
        tensor, role = self._tensors[name], name.removeprefix("grad_")
        gradient = self._numbers.get(f"grad_{role}") if role in _INPUTS else None
        # For each dimension: its size, its stride, its place in the domain, and if it is static.
        found: list[tuple[int, int, int | None, bool]] = []
        for dim, each in enumerate(self._batch):
            # A gradient is summed along what its tensor lacks.
            lacks = role in ("key", "value") and dim >= len(self._batch) - self._shared
            # What a mask lacks shares what the kernels find out about it.
            if gradient is not None or role in ("bias", "mask", "begins", "ends"):
                lacks |= each.strides[self._numbers[name] if gradient is None else gradient] == 0
            own = each.size, each.strides[self._numbers[name]], dim, each.size == 1
            found.append((1, 0, None, True) if lacks and each.size != 1 else own)

        query = len(self._batch)
        lengths = self._tensors["query"].shape[-2], self._tensors["key"].shape[-2]
        last = zip((1, 1, *tensor.shape)[-2:], (0, 0, *tensor.stride())[-2:], strict=True)
        places = _PLACES.get(role, (0,) if role in RESULTS else ())
        for place, (size, stride) in zip(places, last, strict=False):
            if role not in ("mask", "bias"):
                found.append((size, stride, query + place, place > 1))
            elif (size == 1 or (stride == 0 and gradient is None)) and lengths[place] != 1:
                found.append((1, 0, None, True))
            else:
                found.append((size, stride, query + place, False))
        sizes, strides, dims, static = zip(*found, strict=True)
        known = tuple(
            size if is_static else None for size, is_static in zip(sizes, static, strict=True)
        )
        view = View(sizes, strides, frozenset(n for n, is_static in enumerate(static) if is_static))
        return Operand(ELEMENTS[tensor.dtype], known, dims), view

    def bind(self, text: str, more: Sequence[str], outputs: Sequence[str]) -> Binding:
        names = [*self.inputs, *more]
        ins, outs = (
            [(self._tensors[name], self._describe(name)[1]) for name in x] for x in (names, outputs)
        )
        return Binding(define(text, names=names), ins, outs)


def _draw_bits(seeds: Tensor, i: Tensor, j: Tensor) -> Tensor:
    """`softmax.random_bits`."""
    word = 2**32 - 1
    x = (i * 0x9E3779B1 + j * 0x9C2AA27B + (seeds & word)) & word
    x = (x ^ (x >> 16) ^ (seeds >> 32)) * 0x7FEB352D & word
    return (x ^ (x >> 15)) * 0x846CA68B & word


def weigh_values(query: Tensor, key: Tensor, value: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    """The result and the logsumexp, in PyTorch's own ops. It stores the scores."""
    (
        mask,
        slopes,
        seeds,
        begins,
        ends,
        is_causal,
        scale,
        enable_gqa,
        lower_right,
        softcap,
        dropout,
    ) = args
    dtype, wide = query.dtype, get_computing_dtype(query.dtype)
    query, key, value = (
        x.repeat_interleave(query.shape[-3] // x.shape[-3], -3).to(wide)
        if enable_gqa and min(x.dim(), query.dim()) > 2 and 1 < x.shape[-3] < query.shape[-3]
        else x.to(wide)
        for x in (query, key, value)
    )
    with torch.autocast(query.device.type, enabled=False):
        s = query @ key.mT * scale
        i, j = (torch.arange(size, device=s.device) for size in s.shape[-2:])
        ahead = j - i[:, None] - (len(j) - len(i) if lower_right else 0)
        s = s if softcap is None else (s / softcap).tanh() * softcap
        s = s if slopes is None else s - slopes.to(wide) * ahead.abs()
        if mask is not None:
            s = s + mask.to(wide) if mask.is_floating_point() else s.where(mask, -math.inf)
        s = s.where(ahead <= 0, -math.inf) if is_causal else s
        if begins is not None:
            s = s.where((begins <= j) & (j < ends), -math.inf)
        is_blind = s.isneginf().all(-1, keepdim=True)
        s = s.masked_fill(is_blind, 0)
        p = s.softmax(-1).masked_fill(is_blind, 0)
        if seeds is not None:
            is_kept = _draw_bits(seeds, i[:, None], j) >= get_threshold(dropout)
            p = p * is_kept * get_gain(dropout)
        result = (p @ value).to(dtype)
    logsumexp = s.logsumexp(-1, keepdim=True).masked_fill(is_blind, -math.inf)
    return result, logsumexp.expand(*result.shape[:-1], 1)


class _Backward(Operator):
    """A gradient that is not wanted is None."""

    def allocate(self, *args: Any) -> tuple[Tensor | None, ...]:
        pairs = zip(args, args[-1], strict=False)
        return tuple(torch.empty_like(x) if is_wanted else None for x, is_wanted in pairs)

    def bind(self, gradients: tuple[Tensor | None, ...], *args: Any) -> Binding:
        names = *_INPUTS, *SAVED, "grad_result", "grad_logsumexp"
        tensors = dict(zip(names, args, strict=False))
        outputs = [name for name in RESULTS[:2] if tensors[f"grad_{name}"] is not None]
        wanted = [
            name for name, is_wanted in zip(_DIFFERENTIABLE, args[-1], strict=True) if is_wanted
        ]
        tensors |= {f"grad_{name}": gradients[_INPUTS.index(name)] for name in wanted}
        layout = _Layout(tensors, args[len(names) : -1])
        return layout.bind(
            layout.program.write_backward(outputs, wanted),
            [*SAVED, *(f"grad_{name}" for name in outputs)],
            [f"grad_{name}" for name in wanted],
        )

    def formula(self, *args: Any) -> tuple[Tensor | None, ...]:
        inputs, cotangents, options, wanted = args[:8], args[11:13], args[13:-1], args[-1]

        def attend_to(*own: Tensor) -> tuple[Tensor, ...]:
            given = iter(own)
            operands = [
                next(given) if w else x
                for x, w in zip(inputs, (*wanted, *[False] * 3), strict=True)
            ]
            pairs = zip(weigh_values(*operands, *options), cotangents, strict=True)
            return tuple(y for y, cotangent in pairs if cotangent is not None)

        pull = torch.func.vjp(attend_to, *(x for x, w in zip(inputs, wanted, strict=False) if w))[1]
        found = iter(pull(tuple(each for each in cotangents if each is not None)))
        return tuple(next(found) if is_wanted else None for is_wanted in wanted)


_backward = _Backward(
    "_attention_backward",
    f"({_OPERANDS}, Tensor result, Tensor maximum, Tensor total, Tensor? grad_result,"
    f" Tensor? grad_logsumexp, {_OPTIONS}, bool[] wanted)"
    " -> (Tensor?, Tensor?, Tensor?, Tensor?, Tensor?)",
).call


def _make_dense(x: Tensor | None) -> Tensor | None:
    """The fast kernels read no tensor that is repeated, as the gradient of a sum is."""
    if x is None or (x.stride(-1) == 1 and all(x.stride())):
        return x
    check_storage("a tensor saved for the backward pass", x)
    return x.contiguous()


class _Attention(Operator):
    differentiable_results = 2

    def allocate(self, query: Tensor, key: Tensor, value: Tensor, *args: Any) -> tuple[Tensor, ...]:
        mask, slopes, enable_gqa = *args[:2], args[-4]
        result = allocate_result(query, key, value, mask, enable_gqa)
        if slopes is not None:
            check_float("alibi_slopes", slopes)
            check_broadcast("alibi_slopes", slopes[..., 0, 0], result.shape[:-2])
        rows, wide = (*result.shape[:-1], 1), get_computing_dtype(query.dtype)
        return result, *(result.new_empty(rows, dtype=wide) for _ in RESULTS[1:])

    def bind(self, results: tuple[Tensor, ...], *args: Any) -> Binding:
        tensors = dict(zip(_INPUTS, args, strict=False)) | dict(zip(RESULTS, results, strict=True))
        layout = _Layout(tensors, args[len(_INPUTS) :])
        return layout.bind(layout.program.write_forward(), (), RESULTS)

    def formula(self, *args: Any) -> tuple[Tensor, ...]:
        result, logsumexp = weigh_values(*args)
        return result, logsumexp, logsumexp.detach(), torch.ones_like(logsumexp)

    def keep(self, results: Any, args: Sequence[Any]) -> Sequence[Any]:
        return *args[: len(_INPUTS)], results[0], *results[2:], *args[len(_INPUTS) :]

    def pull_back(
        self, grads: Sequence[Tensor | None], kept: Sequence[Any], needed: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        wanted, count = list(needed[: len(_DIFFERENTIABLE)]), len(_INPUTS) + len(SAVED)
        tensors = *map(_make_dense, kept[:3]), *kept[3:count], _make_dense(grads[0]), grads[1]
        found: Sequence[Tensor | None] = _backward(*tensors, *kept[count:], wanted)
        return found

    def apply_autocast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return cast_operands(args)


_attention = _Attention(
    "_attention",
    f"({_OPERANDS}, {_OPTIONS}) -> (Tensor, Tensor, Tensor, Tensor)",
    autocast=["cpu", "cuda"],
)
_OP = _attention.op


def attend(*args: Any) -> Any:
    """Dynamo can trace a call of the op, but not of its methods."""
    return _OP(*args) if torch.compiler.is_compiling() else _attention.call(*args)
