"""Softmax and its kin. Named ops give values and gradients, and the formulas all else."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._arguments import as_floats, check_shape, count_from_end, find_only_axis, widen
from ._call import Array, call_op
from ._compile import stabilize
from ._region import Kernels, trace

Axes = tuple[int, ...]


def per_row(x: Array, axes: Axes) -> Array:
    return jax.ShapeDtypeStruct(tuple(np.delete(np.array(x.shape, int), axes).tolist()), x.dtype)


def normalize(x: Array, axes: Axes) -> Array:
    e = jnp.exp(widen(x))
    return e / e.sum(axes, keepdims=True)


def _apply(formula: Callable[..., Array], kernels: Kernels, *args: Array) -> Array:
    dtype = jnp.result_type(*args)
    return trace(lambda *x: [formula(*x).astype(dtype)], args, kernels=kernels).bind(*args)[0]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _normalize(op: str, axes: Axes, x: Array, where: Array | None) -> Array:
    finish = jnp.log if op == "log_softmax" else jnp.asarray
    if x.ndim == 0:
        return _normalize(op, axes, x[None], where)[0]
    if where is not None:

        def masked() -> Array:
            e = jnp.exp(jnp.where(where, widen(x), -jnp.inf))
            total = e.sum(axes, keepdims=True)
            shares = jnp.where(where, e / jnp.where(total == 0, 1, total), 1)
            hidden = -jnp.inf if op == "log_softmax" else 0
            return jnp.where(where, finish(shares), hidden).astype(x.dtype)

        return stabilize(masked)

    def forward(x: Array) -> Sequence[Array]:
        return call_op(op, [x], [x], axes)

    def backward(x: Array, dy: Array) -> Sequence[Array]:
        return call_op(f"{op}_backward", [*forward(x), dy], [x], axes)

    return _apply(lambda x: finish(normalize(x, axes)), Kernels(forward, backward, (0,), True), x)


def softmax(x: Array, axis: Any = -1, where: Array | None = None) -> Array:
    """As `jax.nn.softmax`."""
    x = as_floats("x", x)
    return _normalize("softmax", count_from_end(axis, x), x, where)


def log_softmax(x: Array, axis: Any = -1, where: Array | None = None) -> Array:
    """As `jax.nn.log_softmax`."""
    x = as_floats("x", x)
    return _normalize("log_softmax", count_from_end(axis, x), x, where)


def _logsumexp(axes: Axes, x: Array) -> Array:
    return jnp.log(jnp.exp(widen(x)).sum(axes))


def _entropy(axes: Axes, x: Array) -> Array:
    p = normalize(x, axes)
    return -(p * jnp.log(p)).sum(axes)


def _divergence(axes: Axes, x: Array, y: Array) -> Array:
    p = normalize(x, axes)
    return (p * jnp.log(p / normalize(y, axes))).sum(axes)


_FORMULAS: dict[str, Callable[..., Array]] = {
    "logsumexp": _logsumexp,
    "entropy": _entropy,
    "kl_divergence": _divergence,
}


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _reduce(op: str, axes: Axes, keepdims: bool, *args: Array) -> Array:
    if args[0].ndim == 0:
        return _reduce(op, axes, False, *(x[None] for x in args))
    dtype = jnp.result_type(*args)

    def forward(*x: Array) -> Sequence[Array]:
        return call_op(op, x, [per_row(x[0], axes).update(dtype=dtype)], axes)

    def backward(*x: Array) -> Sequence[Array]:
        return call_op(f"{op}_backward", x, x[:-1], axes)

    kernels = Kernels(forward, backward, tuple(range(len(args))), batches=True)
    result = _apply(functools.partial(_FORMULAS[op], axes), kernels, *args)
    return jnp.expand_dims(result, axes) if keepdims else result


def logsumexp(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """As `jax.nn.logsumexp`, which reduces all axes by default."""
    x = as_floats("x", x)
    return _reduce("logsumexp", count_from_end(axis, x), bool(keepdims), x)


def entropy(logits: Array, axis: Any = -1, *, keepdims: bool = False) -> Array:
    """The entropy of `softmax(logits)` in nats, for each row."""
    logits = as_floats("logits", logits)
    return _reduce("entropy", count_from_end(axis, logits), bool(keepdims), logits)


def kl_div_logits(logits: Array, target: Array, axis: Any = -1, *, keepdims: bool = False) -> Array:
    """`KL(softmax(target) || softmax(logits))` for each row. The student comes first."""
    logits, target = as_floats("logits", logits), as_floats("target", target)
    check_shape("target", target, logits.shape)
    return _reduce("kl_divergence", count_from_end(axis, logits), bool(keepdims), target, logits)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _topk(k: int, axis: int, x: Array, temperature: Array) -> Any:
    def formula(x: Array, temperature: Array) -> Sequence[Array]:
        x = jnp.moveaxis(x, axis, -1)
        places = jax.lax.top_k(x, k)[1]
        values = jnp.take_along_axis(normalize(x / temperature[..., None], (-1,)), places, -1)
        return [jnp.moveaxis(each, -1, axis) for each in (values.astype(x.dtype), places)]

    def forward(x: Array, temperature: Array) -> Sequence[Array]:
        shape = list(x.shape)
        shape[axis] = k
        results = [jax.ShapeDtypeStruct(tuple(shape), dtype) for dtype in (x.dtype, "int32")]
        return call_op("topk", [x], results, [axis], {f"k {k} temperature": temperature})

    def backward(x: Array, temperature: Array, dy: Array) -> Sequence[Array]:
        # The kernel compares each element with all k, and so takes only a few.
        if k > 64:
            return list(jax.vjp(lambda x: formula(x, temperature)[0], x)[1](dy))
        operands = [x, *forward(x, temperature), dy]
        return call_op("topk_backward", operands, [x], [axis], {"temperature": temperature})

    args = x, jnp.broadcast_to(widen(temperature), per_row(x, (axis,)).shape)
    return tuple(trace(formula, args, kernels=Kernels(forward, backward, (0,), True)).bind(*args))


def softmax_topk(logits: Array, k: int, axis: int = -1, *, temperature: Any = 1.0) -> Any:
    """The `k` largest of `softmax(logits / temperature)`, and their indices, for `k` up to 1024."""
    logits = as_floats("logits", logits)
    axis, k = find_only_axis(axis, logits), operator.index(k)
    if not 1 <= k <= (most := min(1024, logits.shape[axis])):
        raise ValueError(f"k: expected 1 to {most}, but found {k}")
    return _topk(k, axis, logits, as_floats("temperature", temperature))
