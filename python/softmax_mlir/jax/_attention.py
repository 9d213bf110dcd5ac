"""Attention as its formula, in which the compiler finds one row program."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from ._arguments import as_floats, check_shape
from ._call import Array
from ._compile import stabilize


def _group(x: Array, heads: int, groups: int) -> Array:
    """A bias or a mask, with dimensions for the batch, the group, its heads, queries and keys."""
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    split = (1, 1) if x.shape[1] == 1 else (groups, heads // groups)
    return x.reshape(x.shape[0], *split, *x.shape[2:])


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _attend(
    is_causal: bool, window: tuple[int, int] | None, cap: float | None, scale: Any, **x: Array
) -> Array:
    batch, queries, heads, depth = x["query"].shape
    groups = x["key"].shape[2]
    wide = jnp.promote_types(x["query"].dtype, "float32")

    def formula() -> Array:
        query = x["query"].reshape(batch, queries, groups, heads // groups, depth)
        s = jnp.einsum("btkgh,bskh->bkgts", query, x["key"], preferred_element_type=wide)
        s = s * (depth**-0.5 if scale is None else jnp.asarray(scale, wide))
        s = s if cap is None else jnp.tanh(s * (1 / cap)) * cap
        s = s if x["bias"] is None else s + _group(x["bias"], heads, groups).astype(wide)
        i, j = (jax.lax.broadcasted_iota("int32", s.shape, dim) for dim in (3, 4))
        seen = [j <= i] if is_causal else []
        seen += [i - window[0] <= j, j <= i + window[1]] if window else []
        seen += [] if x["mask"] is None else [_group(x["mask"], heads, groups)]
        for place, lengths in ((i, x["query_lengths"]), (j, x["key_lengths"])):
            seen += [] if lengths is None else [place < lengths.reshape(-1, 1, 1, 1, 1)]
        for each in seen:
            s = jnp.where(each, s, -jnp.inf)
        e = jnp.exp(s)
        total = e.sum(-1, keepdims=True)
        p = (e / jnp.where(total == 0, 1, total)).astype(x["value"].dtype)
        return jnp.einsum("bkgts,bskh->btkgh", p, x["value"]).reshape(batch, queries, heads, -1)

    return stabilize(formula)


def dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    scale: Any | None = None,
    is_causal: bool = False,
    query_seq_lengths: Array | None = None,
    key_value_seq_lengths: Array | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    soft_cap: float | None = None,
) -> Array:
    """As `jax.nn.dot_product_attention`. A query that sees no key gives zeros."""
    named = {"query": query, "key": key, "value": value}
    x = {name: as_floats(name, each) for name, each in named.items()}
    is_batched = x["query"].ndim == 4
    for name, each in x.items():
        if each.ndim != 3 + is_batched or each.dtype != x["query"].dtype:
            raise ValueError(
                f"{name}: expected rank 3 or 4 and one type for all three, but found "
                f"{each.dtype} of shape {each.shape}"
            )
    x = {name: each if is_batched else each[None] for name, each in x.items()}
    (batch, queries, heads, depth), (_, keys, groups, _) = x["query"].shape, x["key"].shape
    check_shape("key", x["key"], (batch, keys, groups, depth))
    check_shape("value", x["value"], (batch, keys, groups, x["value"].shape[3]))
    if groups == 0 or heads % groups:
        raise ValueError(
            f"key: expected a number of heads that divides {heads}, but found {groups}"
        )
    x |= {"bias": bias if bias is None else as_floats("bias", bias)}
    x |= {"mask": mask if mask is None else jnp.asarray(mask)}
    if mask is not None and x["mask"].dtype != bool:
        raise TypeError(f"mask: expected bool, but found {x['mask'].dtype}")
    scores = batch, heads, queries, keys
    for name in ("bias", "mask"):
        if x[name] is not None and jnp.broadcast_shapes(x[name].shape, scores) != scores:
            raise ValueError(f"{name}: cannot broadcast {x[name].shape} to {scores}")
    for name, lengths in (("query", query_seq_lengths), ("key", key_value_seq_lengths)):
        x[f"{name}_lengths"] = lengths if lengths is None else jnp.asarray(lengths)
        if lengths is not None:
            check_shape(f"the lengths of {name}", x[f"{name}_lengths"], (batch,))
    if soft_cap is not None and not soft_cap > 0:
        raise ValueError(f"soft_cap: expected a number above 0, but found {soft_cap}")
    window = (local_window_size,) * 2 if isinstance(local_window_size, int) else local_window_size
    result = _attend(bool(is_causal), window and tuple(window), soft_cap, scale, **x)
    return result if is_batched else result[0]
