"""Scaled dot-product attention."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import CausalBias, CausalVariant

from .._function import define
from ._arguments import bring_scalar, check_float, check_storage, check_tensor
from ._attention_operands import (
    NAMES,
    allocate_result,
    broadcast_batch,
    cast_operands,
    check_broadcast,
    check_operands,
    fold_batch,
    get_scale,
)
from ._attention_training import attend, weigh_values
from ._dispatch import is_direct
from ._layout import Dimension, View
from ._operator import Operator
from ._program import ELEMENTS, Binding, TensorType, write_types

# The fastest kernels copy heads of whole 16 bytes. Padding others pays unless the queries are few.
_HEAD_UNIT, _FEW_QUERIES = 8, 64


def _view(tensor: Tensor, number: int, batch: Sequence[Dimension], shared: int) -> View:
    """The query, the key, the value or the result, by its `number` among the strides."""
    sizes = [each.size for each in batch]
    last = range(len(batch) - shared, len(batch))
    units = [d for d in last if number in (1, 2) or sizes[d] == 1]
    return View(
        (*(1 if d in units else size for d, size in enumerate(sizes)), *tensor.shape[-2:]),
        (*(each.strides[number] for each in batch), *tensor.stride()[-2:]),
        frozenset([*units, len(batch) + 1]),
    )


def _view_mask(mask: Tensor, query: View, keys: int, batch: Sequence[Dimension]) -> View:
    """What it is repeated along has size 1, so that its visible keys are found only once."""
    steps = [0 if n == 1 else s for n, s in zip(mask.shape, mask.stride(), strict=True)]
    down, across = [0, 0, *steps][-2:]
    strides = [*(each.strides[3] for each in batch), down]
    sizes = [size if stride else 1 for size, stride in zip(query.sizes, strides, strict=False)]
    static = frozenset(dim for dim, stride in enumerate(strides) if stride == 0)
    return View((*sizes, keys), (*strides, across), static)


class _Attention(Operator):
    """Where no gradient is needed. It gives no more than the result."""

    def allocate(self, query: Tensor, key: Tensor, value: Tensor, *args: Any) -> Tensor:
        mask, _, scale, enable_gqa, _ = args
        get_scale(query, scale or 0)
        return allocate_result(query, key, value, mask, enable_gqa)

    def bind(self, result: Tensor, *args: Any) -> Binding:
        *tensors, is_causal, scale, _, lower_right = args
        inputs = [each for each in tensors if each is not None]
        batch, shared = fold_batch(result, [*inputs, result], keys=(1, 2))
        views = [_view(each, n, batch, shared) for n, each in enumerate(inputs[:3])]
        views += [_view_mask(mask, views[0], inputs[1].shape[-2], batch) for mask in inputs[3:]]
        pairs, out = (
            list(zip(inputs, views, strict=True)),
            _view(result, len(inputs), batch, shared),
        )
        options = []
        for mask, _ in pairs[3:]:
            options.append(f"{'mask' if mask.dtype == torch.bool else 'bias'} %attn_mask")
        if scale is not None:
            options.append(f"scale {scale:.17e}")
        if is_causal:
            options.append("causal bottom_right" if lower_right else "causal")

        types = [TensorType(view, ELEMENTS[each.dtype]) for each, view in pairs]
        arguments = ", ".join(f"%{n}: {each}" for n, each in zip(NAMES, types, strict=False))
        returned = TensorType(out, ELEMENTS[result.dtype])
        text = f"""func.func @attention({arguments}) -> {returned} {{
  %result = softmax.attention %query, %key, %value {" ".join(options)}
      : {write_types(types)} -> {returned}
  return %result : {returned}
}}
"""
        return Binding(define(text, names=NAMES), pairs, [(result, out)])

    @staticmethod
    def _widen(query: Tensor, key: Tensor, value: Tensor, *args: Any) -> tuple[Any, ...]:
        """The arguments of `attend`."""
        mask, is_causal, scale, enable_gqa, lower_right = args
        options = is_causal, get_scale(query, scale), enable_gqa, lower_right, None, 0.0
        return query, key, value, mask, None, None, None, None, *options

    def formula(self, *args: Any) -> Tensor:
        return weigh_values(*self._widen(*args))[0]

    def record(self, args: tuple[Any, ...]) -> Tensor:
        return attend(*self._widen(*args))[0]

    def apply_autocast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return cast_operands(args)


_attention_op = _Attention(
    "scaled_dot_product_attention",
    "(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, bool is_causal=False,"
    " float? scale=None, bool enable_gqa=False, bool lower_right=False) -> Tensor",
    autocast=["cpu", "cuda"],
).op


def _read_mask(
    mask: Any, query: Tensor, key: Tensor, is_causal: bool
) -> tuple[Tensor | None, bool, bool]:
    """The mask as a tensor, whether there is a causal one, and whether that is lower right."""
    if not isinstance(mask, CausalBias):
        if mask is not None:
            check_tensor("attn_mask", mask)
            mask = bring_scalar("attn_mask", mask, query)
        return mask, is_causal, False
    if is_causal:
        raise ValueError("is_causal must be False if attn_mask is a CausalBias")
    lengths, found = (mask.seq_len_q, mask.seq_len_kv), (query.shape[-2], key.shape[-2])
    lower_right = mask.variant == CausalVariant.LOWER_RIGHT and lengths[0] != lengths[1]
    if lower_right and lengths != found:
        raise ValueError(f"attn_mask is for the lengths {lengths}, not {found}")
    return None, True, lower_right


def _add_sinks(result: Tensor, logsumexp: Tensor, sinks: Tensor) -> tuple[Tensor, Tensor]:
    """A sink is one more logit in the sum, so it scales the result by the keys' share."""
    check_tensor("sinks", sinks)
    check_float("sinks", sinks)
    check_broadcast("sinks", sinks, logsumexp.shape)
    is_blind, sinks = logsumexp.isneginf(), sinks.to(logsumexp.dtype)
    seen = logsumexp.masked_fill(is_blind, 0)
    share = (seen - sinks).sigmoid().unsqueeze(-1)
    return (result * share).to(result.dtype), torch.where(is_blind, sinks, seen.logaddexp(sinks))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    return_logsumexp: bool = False,
) -> Any:
    """Takes the arguments of `torch.nn.functional.scaled_dot_product_attention`.

    docs/pytorch.md describes the others.
    """
    check_tensor("query", query)
    check_tensor("key", key)
    check_tensor("value", value)
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be from 0 to 1, not {dropout_p}")
    if softcap is not None and not 0 < softcap < math.inf:
        raise ValueError(f"softcap must be finite and above 0, not {softcap}")
    if query.dim() < 2 or key.dim() < 2 or value.dim() < 2:
        check_operands(query, key, value)
    attn_mask, is_causal, lower_right = _read_mask(attn_mask, query, key, is_causal)
    if enable_gqa and min(query.dim(), key.dim(), value.dim()) > 2:
        heads, own = query.shape[-3], value.shape[-3]
        # Strides cannot group the heads in two ways at once.
        if own != key.shape[-3] and 1 < own < heads and heads % own == 0:
            check_storage("value", value)
            value = value.repeat_interleave(heads // own, -3)
    options = is_causal, scale, enable_gqa, lower_right, softcap, dropout_p
    return attend_within(
        (query, key, value, attn_mask), (None, None), options, alibi_slopes, sinks, return_logsumexp
    )


def _pad_head(x: Tensor, unit: int) -> Tensor:
    """Kernels need a head size."""
    lacking = -x.shape[-1] % unit if x.shape[-1] else 1
    return torch.nn.functional.pad(x, (0, lacking)) if lacking else x


def attend_within(
    operands: Sequence[Any],
    ranges: Sequence[Tensor | None],
    options: Sequence[Any],
    slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    return_logsumexp: bool = False,
) -> Any:
    """Takes the query, key, value and mask, and `ranges` and `options` as `attend` does."""
    query, key, value, mask = operands
    is_causal, scale, enable_gqa, lower_right, softcap, dropout = options
    depth, features = query.shape[-1], value.shape[-1]
    if depth % _HEAD_UNIT or features % _HEAD_UNIT or not (depth and features):
        if key.shape[-1] != depth:
            check_operands(query, key, value)
        is_worth_it = query.is_cuda and query.element_size() == 2 and query.shape[-2] > _FEW_QUERIES
        scale = depth**-0.5 if scale is None and depth and is_worth_it else scale
        query, key, value = (_pad_head(x, _HEAD_UNIT if is_worth_it else 1) for x in operands[:3])
    operands = query, key, value, mask
    is_plain = not (dropout or softcap or return_logsumexp) and slopes is None and ranges[0] is None
    # The public op would only pass the call on.
    trains = query.requires_grad and torch.is_grad_enabled() and is_direct(())
    if is_plain and sinks is None and not trains:
        result = _attention_op(*operands, is_causal, scale, enable_gqa, lower_right)
        return result if value.shape[-1] == features else result[..., :features]

    seeds = None
    if dropout:
        batch = broadcast_batch(query, key, value, enable_gqa)
        seeds = torch.randint(-(2**63), 2**63 - 1, (*batch, 1, 1), device=query.device)
    if slopes is not None:
        check_tensor("alibi_slopes", slopes)
        slopes = slopes[..., None, None]
    options = is_causal, get_scale(query, scale), *options[2:]
    result, logsumexp = attend(*operands, slopes, seeds, *ranges, *options)[:2]
    result = result if value.shape[-1] == features else result[..., :features]
    if sinks is not None:
        result, logsumexp = _add_sinks(result, logsumexp.squeeze(-1), sinks)
    return (result, logsumexp.view(result.shape[:-1])) if return_logsumexp else result
