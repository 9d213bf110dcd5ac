"""Losses on `input @ weight.T` that never hold all logits. See docs/language-models.md."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .._linear import WORKSPACES, Options, check_loss_options, check_positive, check_workspace
from ._arguments import as_floats, as_target, check_reduction, check_shape, widen
from ._call import Array
from ._head import Arrays, Head
from ._region import Flat, Kernels, trace

_LEARNED = "input", "weight", "bias"
# From some tokens' operands and their state, the sum of their losses.
_Total = Callable[[Arrays, Array], Array]


def _bind(formula: Callable[[Arrays], Any], arrays: Arrays, kernels: Kernels) -> Sequence[Array]:
    args = list(arrays.values())
    return trace(_by_name(formula, arrays), args, kernels=kernels).bind(*args)


def _by_name(function: Callable[..., Any], arrays: Arrays) -> Flat:
    """Arguments past those of `arrays` stay positional."""
    names = list(arrays)
    return lambda *x: function(dict(zip(names, x, strict=False)), *x[len(names) :])


def _find_state(head: Head, arrays: Arrays) -> Array:
    names = list(arrays)

    def derive(variables: Sequence[int]) -> Flat:
        wanted = [names[n] for n in variables]

        def pull(own: Arrays, slopes: Array) -> Sequence[Array]:
            _, found = head.find_gradients(
                {**own, "slopes": slopes}, wanted, lambda x, _: x["slopes"]
            )
            return [x.astype(own[name].dtype) for name, x in zip(wanted, found, strict=True)]

        return _by_name(pull, arrays)

    variables = tuple(n for n, name in enumerate(names) if name in _LEARNED)
    forward = _by_name(lambda x: [head.find_state(x)], arrays)
    kernels = Kernels(forward, variables=variables, derive=derive)
    return _bind(lambda x: [head.write_out_state(x)], arrays, kernels)[0]


def _find_total(head: Head, arrays: Arrays, total: _Total) -> Array:
    """Its gradients come with it, from the same logits."""

    def plain(own: Arrays) -> Array:
        return total(own, _find_state(head, own))

    def push(primals: Sequence[Arrays], tangents: Sequence[Arrays]) -> tuple[Array, Array]:
        (own,), given = (
            primals,
            {n: x for n, x in tangents[0].items() if type(x) is not SymbolicZero},
        )
        wanted = [name for name in given if jnp.issubdtype(own[name].dtype, jnp.inexact)]
        if not set(wanted) <= set(_LEARNED):
            parts = ({name: x[name] for name in wanted} for x in (own, given))
            found: tuple[Array, Array] = jax.jvp(lambda x: plain({**own, **x}), *zip(parts))
            return found

        def formula(x: Arrays) -> Sequence[Array]:
            def write_out(*wide: Array) -> Array:
                return total(x, head.write_out_state({**x, **dict(zip(wanted, wide, strict=True))}))

            wide = [x[name].astype(widen(x["input"]).dtype) for name in wanted]
            loss, gradients = jax.value_and_grad(write_out, range(len(wide)))(*wide)
            return [loss, *gradients]

        def step(x: Arrays) -> Sequence[Array]:
            state, gradients = head.find_gradients(x, wanted, jax.grad(total, 1))
            return [total(x, state), *gradients]

        loss, *gradients = _bind(formula, own, Kernels(_by_name(step, own)))
        terms = (x * given[name].astype(x.dtype) for name, x in zip(wanted, gradients, strict=True))
        return loss, sum((each.sum() for each in terms), jnp.zeros_like(loss))

    function = jax.custom_jvp(plain)
    function.defjvp(push, symbolic_zeros=True)
    return function(arrays)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _cross_entropy(
    head: Head, smoothing: float, z_loss: float, reduction: str, given: Arrays
) -> Array:
    arrays, words = dict(given), max(len(given["weight"]), 1)
    one = jnp.ones((), widen(arrays["input"]).dtype)
    kept = jnp.ones(len(arrays["input"]), one.dtype)
    if "labels" in arrays:
        is_kept = arrays["labels"] != head.ignore_index
        own = arrays["class_weight"][arrays["labels"]] if "class_weight" in arrays else 1
        kept = arrays["hit"] = jnp.where(is_kept, own * kept, 0).astype(one.dtype)
    else:
        arrays |= {"kept": one * (1 - smoothing), "even": one * (smoothing / words)}
    if not head.options.has_shares:
        arrays.pop("class_weight", None)

    def find_losses(own: Arrays, state: Array) -> Array:
        parts = dict(zip(head.list_state(own), state.T, strict=True))
        pivot, log = parts["pivot"], jnp.log(parts["total"])
        losses = z_loss * (pivot + log) ** 2 if z_loss else jnp.zeros_like(log)
        if "spread" in parts:
            share = smoothing / words if "labels" in own else 1
            losses += share * (parts["mass"] * log - parts["spread"])
        if "labels" not in own:
            return losses
        distance = jnp.where(own["hit"] == 0, 0, (pivot - parts["picked"]) + log)
        losses += (1 - smoothing) * own["hit"] * distance
        return jnp.where(own["labels"] == head.ignore_index, 0, losses)

    if reduction == "none":
        return find_losses(arrays, _find_state(head, arrays))
    total = _find_total(head, arrays, lambda *x: find_losses(*x).sum())
    if reduction == "sum":
        return total
    # A mean of nothing is NaN, and has a gradient of 0.
    count = kept.sum()
    return jnp.where(count == 0, jnp.nan, total / jnp.where(count == 0, 1, count))


@functools.partial(jax.jit, static_argnums=0)
def _log_probs(head: Head, arrays: Arrays) -> Sequence[Array]:
    pivot, total, picked, moment = _find_state(head, arrays).T
    log, temperature = jnp.log(total), head.options.temperature
    both = (picked - pivot) / temperature - log, log - moment / (temperature * total)
    return [jnp.where(arrays["labels"] == head.ignore_index, 0, each) for each in both]


def _read_layer(input: Array, weight: Array, target: Array, **per_word: Any) -> dict[str, Array]:
    """The operands, with the tokens flattened."""
    input, weight = as_floats("input", input), as_floats("weight", weight)
    if input.ndim == 0 or weight.shape[1:] != input.shape[-1:]:
        raise ValueError(
            "input and weight: expected shapes (..., depth) and (words, depth), "
            f"but found {input.shape} and {weight.shape}"
        )
    dtype, count = jnp.promote_types(input.dtype, weight.dtype), math.prod(input.shape[:-1])
    arrays = {"input": input.astype(dtype).reshape(count, input.shape[-1])}
    arrays["weight"] = weight.astype(dtype)
    target = as_target(target, input.shape[:-1], (*input.shape[:-1], len(weight)))
    if jnp.issubdtype(target.dtype, jnp.integer):
        arrays["labels"] = target.reshape(count)
    else:
        arrays["probabilities"] = target.reshape(count, len(weight))
    for name, each in per_word.items():
        if each is not None:
            arrays[name] = as_floats(name, each)
            check_shape(name, arrays[name], weight.shape[:1])
    return arrays


def _make_head(options: Options, ignore_index: int, workspace: int | None) -> Head:
    check_positive("temperature", options.temperature)
    if options.softcap is not None:
        check_positive("softcap", options.softcap)
    check_workspace("workspace", workspace)
    default = WORKSPACES["cpu" if jax.default_backend() == "cpu" else "cuda"]
    return Head(options, operator.index(ignore_index), workspace or default)


def linear_cross_entropy(
    input: Array,
    weight: Array,
    target: Array,
    bias: Array | None = None,
    *,
    class_weight: Array | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "none",
    softcap: float | None = None,
    z_loss: float = 0.0,
    workspace: int | None = None,
) -> Array:
    """`cross_entropy` of `input @ weight.T + bias` along its last axis, in float32.

    `class_weight` is that function's `weight`. With `softcap`, the logits become
    `softcap * tanh(logits / softcap)`. Each token's loss gains `z_loss * logsumexp(logits)**2`.
    """
    arrays = _read_layer(input, weight, target, bias=bias, class_weight=class_weight)
    check_loss_options(label_smoothing, z_loss)
    check_reduction(reduction)
    options = Options(softcap, has_shares="probabilities" in arrays or label_smoothing > 0)
    head = _make_head(options, ignore_index, workspace)
    losses = _cross_entropy(head, float(label_smoothing), float(z_loss), reduction, arrays)
    return losses.reshape(jnp.shape(input)[:-1]) if reduction == "none" else losses


def linear_log_probs(
    input: Array,
    weight: Array,
    target: Array,
    bias: Array | None = None,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    ignore_index: int = -100,
    workspace: int | None = None,
) -> tuple[Array, Array]:
    """Each token's log-probability of its label, and the entropy of its distribution, in float32.

    That is the softmax of `input @ weight.T + bias`, capped and then divided by `temperature`.
    Both are 0 for an ignored token.
    """
    arrays = _read_layer(input, weight, target, bias=bias)
    if "labels" not in arrays:
        raise TypeError(
            f"target: expected integer labels, but found {arrays['probabilities'].dtype}"
        )
    head = _make_head(Options(softcap, temperature, has_moment=True), ignore_index, workspace)
    log_probs, entropy = (x.reshape(jnp.shape(input)[:-1]) for x in _log_probs(head, arrays))
    return log_probs, entropy
