"""Checks attention's tensors, and folds their batches for a program."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._attention import MAX_HEAD_SIZE
from ._arguments import check_float, convert
from ._layout import Dimension, merge

NAMES = ("query", "key", "value", "attn_mask")


def _count_heads(tensor: Tensor) -> int:
    return int(tensor.shape[-3]) if tensor.dim() > 2 else 1


def check_operands(query: Tensor, key: Tensor, value: Tensor) -> None:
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


def broadcast_batch(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> list[int]:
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


def check_broadcast(name: str, mask: Tensor, scores: Sequence[int]) -> None:
    pairs = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.dim() > len(scores) or any(n != size and n != 1 for n, size in pairs):
        raise ValueError(
            f"{name} has shape {tuple(mask.shape)}, "
            f"which does not broadcast to the scores' {tuple(scores)}"
        )


def fold_batch(
    result: Tensor, tensors: Sequence[Tensor], keys: Sequence[int]
) -> tuple[list[Dimension], int]:
    """The batch and the heads, and how many of their last dimensions share keys and values.

    Each of `tensors` has two more dimensions. `keys` numbers the keys, the values and their like.
    Nearly every call folds into two dimensions that do not share them, and one that does.
    """
    rank, heads = result.dim(), _count_heads(result)
    counts = {_count_heads(tensors[n]) for n in keys} - {1, heads}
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
    own = merge([each for each in dimensions if any(each.strides[n] for n in keys)])
    shared = merge([each for each in dimensions if not any(each.strides[n] for n in keys)])
    unit = Dimension(1, False, (0,) * len(tensors))
    return [unit] * (2 - len(own)) + own + (shared or [unit]), len(shared) or 1


def allocate_result(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, enable_gqa: bool
) -> Tensor:
    """Checks the operands. The heads of a query lie together."""
    check_operands(query, key, value)
    batch = broadcast_batch(query, key, value, enable_gqa)
    queries, features = query.shape[-2], value.shape[-1]
    if mask is not None:
        if mask.dtype != torch.bool:
            check_float("attn_mask, if not boolean,", mask)
        check_broadcast("attn_mask", mask, [*batch, queries, key.shape[-2]])
    order = list(range(len(batch) + 2))
    if len(batch) > 1:
        order[-3], order[-2] = order[-2], order[-3]
    shape = [*batch, queries, features]
    return torch.empty_permuted(shape, order, dtype=query.dtype, device=query.device)


def get_scale(query: Tensor, scale: float | None) -> float:
    if scale is not None and not math.isfinite(scale):
        raise ValueError(f"scale must be finite, not {scale}")
    return 1 / math.sqrt(int(query.shape[-1])) if scale is None else scale


def cast_operands(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Autocast as in PyTorch, but a mask is read as it is."""
    dtype = torch.get_autocast_dtype(args[0].device.type)
    cast = [
        convert(name, x, dtype) if x.is_floating_point() and x.dtype != torch.float64 else x
        for name, x in zip(NAMES, args[:3], strict=False)
    ]
    return (*cast, *args[3:])
