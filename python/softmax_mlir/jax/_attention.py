"""Dot-product attention."""

import functools
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp

from .._attention import Options
from ._arguments import as_floats, check_shape
from ._attention_kernels import attend
from ._call import Array


def _group(x: Array, heads: int, groups: int) -> Array:
    """A bias or a mask, with dimensions for the batch, the group, its heads, queries and keys."""
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    split = (1, 1) if x.shape[1] == 1 else (groups, heads // groups)
    return x.reshape(x.shape[0], *split, *x.shape[2:])


@functools.partial(jax.jit, static_argnums=(0, 1))
def _attend(options: Options, count: int, rng: Array | None, given: dict[str, Array]) -> Any:
    batch, queries, heads, depth = given["query"].shape
    groups, x = given["key"].shape[2], dict(given)
    split = groups, heads // groups
    x["query"] = x["query"].reshape(batch, queries, *split, depth)
    x |= {name: _group(x[name], heads, groups) for name in ("bias", "mask") if name in x}
    if options.dropout:
        words = jax.random.bits(rng, (2, batch, *split), "uint32").astype("int32")
        x["seeds"], x["high_seeds"] = words
    result, *rest = attend(x, options, count)
    result = result.reshape(batch, queries, heads, result.shape[-1])
    return result, *(each.reshape(batch, heads, queries).mT for each in rest)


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
    return_residual: bool = False,
    soft_cap: float | None = None,
    dropout_rate: float = 0.0,
    dropout_rng: Array | None = None,
) -> Any:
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
        x[f"{name}_lengths"] = lengths if lengths is None else jnp.asarray(lengths, int)
        if lengths is not None:
            check_shape(f"the lengths of {name}", x[f"{name}_lengths"], (batch,))
    if soft_cap is not None and not soft_cap > 0:
        raise ValueError(f"soft_cap: expected a number above 0, but found {soft_cap}")
    if not 0 <= dropout_rate <= 1:
        raise ValueError(f"dropout_rate: expected 0 to 1, but found {dropout_rate}")
    if dropout_rate and dropout_rng is None:
        raise ValueError("dropout_rng: expected a key, since dropout_rate is not 0")
    if scale is None:
        scale = max(depth, 1) ** -0.5
    elif not (isinstance(scale, numbers.Real) and math.isfinite(scale)):
        wide = jnp.promote_types(x["query"].dtype, "float32")
        x["scale"], scale = jnp.asarray(scale, wide).reshape(()), 1
    window = (local_window_size,) * 2 if isinstance(local_window_size, int) else local_window_size
    left, right = window or (None, None)
    right = min(right or 0, 0) if is_causal else right
    options = Options(float(scale), soft_cap, (left, right), dropout=float(dropout_rate))
    given = {name: each for name, each in x.items() if each is not None}
    results = _attend(options, 1 + bool(return_residual), dropout_rng, given)
    results = tuple(each if is_batched else each[0] for each in results)
    return results if return_residual else results[0]
