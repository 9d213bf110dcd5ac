"""Cross-entropy and binary cross-entropy of logits."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ._arguments import as_floats, as_target, check_reduction, check_shape, find_only_axis, widen
from ._call import Array, call_op
from ._family import normalize, per_row
from ._region import Kernels, trace


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _cross_entropy(
    axis: int, ignore_index: int, smoothing: float, reduction: str, *args: Array
) -> Array:
    has_labels = jnp.issubdtype(args[1].dtype, jnp.integer)
    options = f"ignore_index {ignore_index}" if has_labels else ""
    options += f" label_smoothing {smoothing:.17e}" if smoothing else ""
    options += f" reduction {reduction}"

    def formula(x: Array, target: Array, *weight: Array) -> Sequence[Array]:
        logs = jnp.moveaxis(jnp.log(normalize(x, (axis,))), axis, -1)
        classes = logs.shape[-1]
        shares = (
            jax.nn.one_hot(target, classes, dtype=logs.dtype)
            if has_labels
            else jnp.moveaxis(widen(target), axis, -1)
        )
        shares = ((1 - smoothing) * shares + smoothing / classes) * (weight[0] if weight else 1)
        if has_labels:
            shares = jnp.where((target == ignore_index)[..., None], 0, shares)
            logs = jnp.where(shares == 0, 0, logs)
        losses = -(shares * logs).sum(-1)
        total = losses if reduction == "none" else losses.sum()
        if reduction == "mean" and has_labels:
            weights = widen(weight[0])[target] if weight else 1
            total /= jnp.where(target == ignore_index, 0, weights).sum()
        elif reduction == "mean":
            total /= losses.size
        return [total.astype(x.dtype)]

    def run(op: str, results: list[Array], x: Sequence[Array], *grad: Array) -> Sequence[Array]:
        named = {"weight": x[2]} if len(x) > 2 else {}
        return call_op(f"cross_entropy{op}", [*x[:2], *grad], results, [axis], named, options)

    def describe_loss(x: Array) -> Array:
        return per_row(x, (axis,) if reduction == "none" else tuple(range(x.ndim)))

    def forward(*x: Array) -> Sequence[Array]:
        return run("", [describe_loss(x[0])], x)

    def backward(*x: Array) -> Sequence[Array]:
        return run("_backward", [x[0]], x[:-1], x[-1])

    def both(*x: Array) -> Sequence[Array]:
        return run("_with_grad", [describe_loss(x[0]), x[0]], x)

    def backward_of_mean(*x: Array) -> Sequence[Array]:
        """Its cotangent is nearly always the constant 1, and XLA then folds the branch."""
        known = both(*x[:-1])[1]
        return [jax.lax.cond(x[-1] == 1, lambda: known, lambda: backward(*x)[0])]

    kernels = Kernels(forward, backward, (0,), batches=len(args) == 2 and reduction == "none")
    # In float16, the loss is scaled.
    if reduction == "mean" and args[0].dtype != "float16":
        kernels = Kernels(forward, backward_of_mean, (0,), before_backward=lambda *x: both(*x)[:1])
    return trace(formula, args, kernels=kernels).bind(*args)[0]


def cross_entropy(
    logits: Array,
    target: Array,
    axis: int = -1,
    *,
    weight: Array | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "none",
) -> Array:
    """The loss of each row, for an integer label per row or probabilities in the logits' shape."""
    logits = as_floats("logits", logits)
    axis = find_only_axis(axis, logits)
    target = as_target(target, per_row(logits, (axis,)).shape, logits.shape)
    weights = [] if weight is None else [as_floats("weight", weight)]
    for each in weights:
        check_shape("weight", each, (logits.shape[axis],))
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing: expected 0 to 1, but found {label_smoothing}")
    check_reduction(reduction)
    options = axis, operator.index(ignore_index), float(label_smoothing), reduction
    return _cross_entropy(*options, logits, target, *weights)


@functools.partial(jax.jit, static_argnums=())
def _binary_cross_entropy(*args: Array) -> Array:
    def formula(x: Array, y: Array, *pos_weight: Array) -> Sequence[Array]:
        up, down = (jnp.log1p(jnp.exp(sign * widen(x))) for sign in (1, -1))
        return [((pos_weight[0] if pos_weight else 1) * y * down + (1 - y) * up).astype(x.dtype)]

    def run(op: str, operands: Sequence[Array], pos_weight: Sequence[Array]) -> Sequence[Array]:
        named = {"pos_weight": pos_weight[0]} if pos_weight else {}
        return call_op(op, operands, operands[:1], (), named, "reduction none")

    kernels = Kernels(
        lambda *x: run("bce_with_logits", x[:2], x[2:]),
        lambda *x: run("bce_with_logits_backward", [*x[:2], x[-1]], x[2:-1]),
        (0,),
        batches=len(args) == 2,
    )
    return trace(formula, args, kernels=kernels).bind(*args)[0]


def binary_cross_entropy_with_logits(
    logits: Array, target: Array, *, pos_weight: Any | None = None
) -> Array:
    """The loss of each element. `pos_weight` broadcasts to the logits."""
    logits, target = as_floats("logits", logits), as_floats("target", target)
    check_shape("target", target, logits.shape)
    weights = [] if pos_weight is None else [as_floats("pos_weight", pos_weight)]
    for each in weights:
        if jnp.broadcast_shapes(each.shape, logits.shape) != logits.shape:
            raise ValueError(f"pos_weight: cannot broadcast {each.shape} to {logits.shape}")
    return _binary_cross_entropy(logits, target, *weights)
