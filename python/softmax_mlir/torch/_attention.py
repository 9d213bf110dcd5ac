"""Scaled dot-product attention, forward."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import CausalBias, CausalVariant

from .._function import define
from ._arguments import bring_scalar, check_float, check_storage, check_tensor, convert
from ._layout import Dimension, View, merge
from ._operator import Gradient, Operator
from ._program import ELEMENTS, Binding, TensorType, write_types

MAX_HEAD_SIZE = 256
NAMES = ("query", "key", "value", "attn_mask")


def _count_heads(tensor: Tensor) -> int:
    return int(tensor.shape[-3]) if tensor.dim() > 2 else 1


def _check_operands(query: Tensor, key: Tensor, value: Tensor) -> None:
    for name, each in zip(NAMES, (query, key, value), strict=False):
        check_float(name, each)
        if each.dtype != query.dtype:
            raise TypeError(f"{name} must hold {query.dtype} as query does, not {each.dtype}")
        if each.dim() < 2:
            raise ValueError(f"{name} must have 2 or more dimensions, not {each.dim()}")
        if each.shape[-1] > MAX_HEAD_SIZE:
            raise ValueError(
                f"{name} must have a head size of at most {MAX_HEAD_SIZE}, not {each.shape[-1]}"
            )
    if key.shape[-1] != query.shape[-1]:
        raise ValueError(f"key must have query's head size, {query.shape[-1]}, not {key.shape[-1]}")
    if value.shape[-2] != key.shape[-2]:
        raise ValueError(f"value must have key's length, {key.shape[-2]}, not {value.shape[-2]}")


def _broadcast_batch(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> list[int]:
    """The result's sizes but for the last two. The last of these counts the heads."""
    batch = list(query.shape[:-2])
    for name, each in (("key", key), ("value", value)):
        own = list(each.shape[:-2])
        if enable_gqa and own and batch and own[-1] != 0 and query.shape[-3:][0] % own[-1] == 0:
            own[-1] = 1
        batch, own = [1] * (len(own) - len(batch)) + batch, [1] * (len(batch) - len(own)) + own
        if any(n != size and n != 1 and size != 1 for n, size in zip(own, batch, strict=True)):
            raise ValueError(
                f"{name} has shape {tuple(each.shape)}, which does not broadcast with the batch "
                f"and heads {tuple(batch)}; with enable_gqa, its heads may divide those of query"
            )
        batch = [n if size == 1 else size for n, size in zip(own, batch, strict=True)]
    return batch


def _check_mask(mask: Tensor, scores: Sequence[int]) -> None:
    if mask.dtype != torch.bool:
        check_float("attn_mask, if not boolean,", mask)
    pairs = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.dim() > len(scores) or any(n != size and n != 1 for n, size in pairs):
        raise ValueError(
            f"attn_mask has shape {tuple(mask.shape)}, "
            f"which does not broadcast to the scores' {tuple(scores)}"
        )


def _fold_batch(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[list[Dimension], int]:
    """The batch and the heads, and how many of their last dimensions share keys and values.

    Nearly every call folds into two dimensions that do not share them, and one that does.
    """
    result = results[0]
    tensors, rank, heads = [*inputs, *results], result.dim(), _count_heads(result)
    counts = {_count_heads(each) for each in inputs[1:3]} - {1, heads}
    if len(counts) > 1:
        raise ValueError(f"key and value must have one number of heads, not {sorted(counts)}")
    groups = max(counts, default=heads)
    members = heads // groups if groups else 1

    def get_strides(tensor: Tensor) -> list[int]:
        """With the heads as groups and their members."""
        steps = [0 if n == 1 else s for n, s in zip(tensor.shape, tensor.stride(), strict=True)]
        *outer, step = ([0] * (max(rank, 3) - len(steps)) + steps)[:-2]
        return [*outer, *((step * members, step) if _count_heads(tensor) == heads else (step, 0))]

    sizes = [*result.shape[:-3], groups, members]
    dimensions = [
        Dimension(size, False, strides)
        for size, strides in zip(sizes, zip(*map(get_strides, tensors), strict=True), strict=True)
        if size != 1
    ]
    own = merge([each for each in dimensions if any(each.strides[1:3])])
    shared = merge([each for each in dimensions if not any(each.strides[1:3])])
    unit = Dimension(1, False, (0,) * len(tensors))
    return [unit] * (2 - len(own)) + own + (shared or [unit]), len(shared) or 1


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


def view_operands(
    results: Sequence[Tensor], tensors: Sequence[Tensor | None]
) -> tuple[list[tuple[Tensor, View]], list[tuple[Tensor, View]]]:
    """The query, key, value and mask, and the results, as a program takes them."""
    inputs = [each for each in tensors if each is not None]
    batch, shared = _fold_batch(results, inputs)
    views = [_view(each, n, batch, shared) for n, each in enumerate(inputs[:3])]
    views += [_view_mask(mask, views[0], inputs[1].shape[-2], batch) for mask in inputs[3:]]
    outputs = [(each, _view(each, n, batch, shared)) for n, each in enumerate(results, len(inputs))]
    return list(zip(inputs, views, strict=True)), outputs


def allocate_result(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, enable_gqa: bool
) -> Tensor:
    """Checks the operands. The heads of a query lie together."""
    _check_operands(query, key, value)
    batch = _broadcast_batch(query, key, value, enable_gqa)
    queries, features = query.shape[-2], value.shape[-1]
    if mask is not None:
        _check_mask(mask, [*batch, queries, key.shape[-2]])
    order = list(range(len(batch) + 2))
    if len(batch) > 1:
        order[-3], order[-2] = order[-2], order[-3]
    shape = [*batch, queries, features]
    return torch.empty_permuted(shape, order, dtype=query.dtype, device=query.device)


def cast_operands(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Autocast as in PyTorch, but a mask is read as it is."""
    dtype = torch.get_autocast_dtype(args[0].device.type)
    cast = [
        convert(name, x, dtype) if x.is_floating_point() and x.dtype != torch.float64 else x
        for name, x in zip(NAMES, args[:3], strict=False)
    ]
    return (*cast, *args[3:])


class _Refusal(Operator):
    """Stands for a gradient. It can be traced, so a compiled forward pass runs without it."""

    def __init__(self) -> None:
        super().__init__("_scaled_dot_product_attention_backward", "(Tensor grad) -> Tensor")

    def allocate(self, grad: Tensor) -> Tensor:
        return grad.new_empty(())

    def bind(self, result: Tensor, grad: Tensor) -> Binding:
        raise NotImplementedError(
            "softmax_mlir.torch.scaled_dot_product_attention has no backward pass: "
            "train with torch.nn.functional.scaled_dot_product_attention"
        )

    def stand_for(self, index: int) -> Gradient:
        return lambda grad, *shapes: self.op(grad.detach()).expand(shapes[index])


class _Attention(Operator):
    def __init__(self) -> None:
        refusal = _Refusal()
        super().__init__(
            "scaled_dot_product_attention",
            "(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, bool is_causal=False,"
            " float? scale=None, bool enable_gqa=False, bool lower_right=False) -> Tensor",
            [refusal.stand_for(n) for n in range(len(NAMES))],
            autocast=["cpu", "cuda"],
        )

    def allocate(self, query: Tensor, key: Tensor, value: Tensor, *args: Any) -> Tensor:
        mask, _, scale, enable_gqa, _ = args
        if scale is not None and not math.isfinite(scale):
            raise ValueError(f"scale must be finite, not {scale}")
        return allocate_result(query, key, value, mask, enable_gqa)

    def bind(self, result: Tensor, *args: Any) -> Binding:
        *tensors, is_causal, scale, _, lower_right = args
        pairs, [(_, out)] = view_operands([result], tensors)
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

    def formula(self, query: Tensor, key: Tensor, value: Tensor, *args: Any) -> Tensor:
        mask, is_causal, scale, enable_gqa, lower_right = args
        if mask is not None and mask.is_floating_point():
            mask = mask.to(torch.promote_types(query.dtype, torch.float32))
        if is_causal:
            queries, keys = query.shape[-2], key.shape[-2]
            seen = torch.ones(queries, keys, dtype=torch.bool, device=query.device)
            seen = seen.tril(keys - queries if lower_right else 0)
            if mask is None:
                mask = seen
            else:
                mask = mask.where(seen, -math.inf if mask.is_floating_point() else False)
        with sdpa_kernel(SDPBackend.MATH):
            return torch.nn.functional.scaled_dot_product_attention(
                query, key, value, mask, scale=scale, enable_gqa=enable_gqa
            )

    def keep(self, results: Any, args: Sequence[Any]) -> Sequence[Any]:
        return [None if each is None else each.shape for each in args[: len(NAMES)]]

    def apply_autocast(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return cast_operands(args)


_attention_op = _Attention().op


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Takes the arguments of `torch.nn.functional.scaled_dot_product_attention`.

    There is no dropout, and a backward pass through the result raises an error.
    """
    check_tensor("query", query)
    check_tensor("key", key)
    check_tensor("value", value)
    if dropout_p != 0:
        raise NotImplementedError(f"dropout_p must be 0, not {dropout_p}: there is no dropout")
    if query.dim() < 2 or key.dim() < 2 or value.dim() < 2:
        _check_operands(query, key, value)
    lower_right = False
    if isinstance(attn_mask, CausalBias):
        lengths = attn_mask.seq_len_q, attn_mask.seq_len_kv
        if is_causal:
            raise ValueError("is_causal must be False if attn_mask is a CausalBias")
        if attn_mask.variant == CausalVariant.LOWER_RIGHT and lengths[0] != lengths[1]:
            lower_right = True
            if lengths != (query.shape[-2], key.shape[-2]):
                raise ValueError(
                    f"attn_mask is for the lengths {lengths}, "
                    f"not {(query.shape[-2], key.shape[-2])}"
                )
        attn_mask, is_causal = None, True
    elif attn_mask is not None:
        check_tensor("attn_mask", attn_mask)
        attn_mask = bring_scalar("attn_mask", attn_mask, query)
    if enable_gqa and min(query.dim(), key.dim(), value.dim()) > 2:
        heads, own = query.shape[-3], value.shape[-3]
        # Strides cannot group the heads in two ways at once.
        if own != key.shape[-3] and 1 < own < heads and heads % own == 0:
            check_storage("value", value)
            value = value.repeat_interleave(heads // own, -3)
    if query.shape[-1] == 0 and key.shape[-1] == 0:
        # Kernels need a head size.
        query, key = (x.new_zeros(*x.shape[:-1], 1) for x in (query, key))
    is_hollow = value.shape[-1] == 0
    if is_hollow:
        value = value.new_zeros(*value.shape[:-1], 1)
    result = _attention_op(query, key, value, attn_mask, is_causal, scale, enable_gqa, lower_right)
    return result[..., :0] if is_hollow else result
