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
    check_operands,
    fold_batch,
)
from ._attention_training import attend, weigh_values
from ._layout import Dimension, View
from ._operator import Operator
from ._program import ELEMENTS, Binding, TensorType, write_types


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
    *sizes, queries, _ = query.sizes
    steps = [0 if n == 1 else s for n, s in zip(mask.shape, mask.stride(), strict=True)]
    down, across = [0, 0, *steps][-2:]
    # A mask that all queries share is read once for them.
    static = query.static - {len(batch) + 1} | ({len(batch)} if down == 0 else set())
    return View(
        (*sizes, queries if down else 1, keys),
        (*(each.strides[3] for each in batch), down, across),
        static,
    )


def _get_scale(query: Tensor, scale: float | None) -> float:
    if scale is not None and not math.isfinite(scale):
        raise ValueError(f"scale must be finite, not {scale}")
    return 1 / math.sqrt(int(query.shape[-1])) if scale is None else scale


class _Attention(Operator):
    """Where no gradient is needed. It gives no more than the result."""

    def allocate(self, query: Tensor, key: Tensor, value: Tensor, *args: Any) -> Tensor:
        mask, _, scale, enable_gqa, _ = args
        _get_scale(query, scale or 0)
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
        options = is_causal, _get_scale(query, scale), enable_gqa, lower_right, None, 0.0
        return query, key, value, mask, None, None, *options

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
    if torch.broadcast_shapes(sinks.shape, logsumexp.shape) != logsumexp.shape:
        raise ValueError(
            f"sinks has shape {tuple(sinks.shape)}, "
            f"which does not broadcast to {tuple(logsumexp.shape)}"
        )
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
    # Kernels need a head size.
    if query.shape[-1] == 0 and key.shape[-1] == 0:
        query, key = (torch.nn.functional.pad(x, (0, 1)) for x in (query, key))
    is_hollow = value.shape[-1] == 0
    if is_hollow:
        value = torch.nn.functional.pad(value, (0, 1))
    operands = query, key, value, attn_mask
    is_plain = not (dropout_p or softcap or return_logsumexp) and alibi_slopes is None
    # The public op would only pass the call on.
    trains = query.requires_grad and torch.is_grad_enabled() and not torch.compiler.is_compiling()
    if is_plain and sinks is None and not trains:
        result = _attention_op(*operands, is_causal, scale, enable_gqa, lower_right)
        return result[..., :0] if is_hollow else result

    seeds = None
    if dropout_p:
        batch = broadcast_batch(query, key, value, enable_gqa)
        seeds = torch.randint(-(2**63), 2**63 - 1, (*batch, 1, 1), device=query.device)
    if alibi_slopes is not None:
        check_tensor("alibi_slopes", alibi_slopes)
        alibi_slopes = alibi_slopes[..., None, None]
    options = is_causal, _get_scale(query, scale), enable_gqa, lower_right, softcap, dropout_p
    result, logsumexp = attend(*operands, alibi_slopes, seeds, *options)[:2]
    result = result[..., :0] if is_hollow else result
    if sinks is not None:
        result, logsumexp = _add_sinks(result, logsumexp.squeeze(-1), sinks)
    return (result, logsumexp.view(result.shape[:-1])) if return_logsumexp else result
