"""Checks of what the functions are given."""

from typing import Any

import jax.numpy as jnp

from .._ops import read_axes
from ._call import ELEMENTS, Array


def as_floats(name: str, x: Any) -> Array:
    """Integers become JAX's default float."""
    if not hasattr(x, "dtype") and not isinstance(x, int | float):
        raise TypeError(f"{name}: expected an array, but found {type(x).__name__}")
    x = jnp.asarray(x)
    x = x if jnp.issubdtype(x.dtype, jnp.inexact) else x.astype(float)
    if x.dtype.name not in ELEMENTS:
        raise TypeError(f"{name}: expected real floats of 16 bits or more, but found {x.dtype}")
    return x.astype(x.dtype)


def count_from_end(axis: Any, x: Array) -> tuple[int, ...]:
    """Such axes stay the same when `vmap` adds a dimension in front."""
    return tuple(number - max(x.ndim, 1) for number in read_axes(axis, x.ndim))


def find_only_axis(axis: Any, x: Array) -> int:
    axes = count_from_end(axis, x)
    if len(axes) != 1 or x.ndim == 0:
        raise ValueError(
            f"axis: expected one axis of an array of shape {x.shape}, but found {axis}"
        )
    return axes[0]


def check_shape(name: str, x: Array, shape: tuple[int, ...]) -> None:
    if x.shape != shape:
        raise ValueError(f"{name}: expected shape {shape}, but found {x.shape}")


def as_target(target: Any, of_labels: tuple[int, ...], of_probabilities: tuple[int, ...]) -> Array:
    """Integer labels or probabilities, each with their shape."""
    target = jnp.asarray(target)
    if jnp.issubdtype(target.dtype, jnp.integer):
        check_shape("target", target, of_labels)
        return target if target.dtype == "int64" else target.astype("int32")
    check_shape("target", target, of_probabilities)
    return as_floats("target", target)


def check_reduction(reduction: str) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction: expected 'none', 'mean' or 'sum', but found {reduction!r}")


def widen(x: Array) -> Array:
    """In the type that a kernel computes in."""
    return x.astype(jnp.promote_types(x.dtype, "float32"))
