"""The named ops, on the values of builder.py.

Each takes its operands in order, and its options by name. `axis` is a number or a list. `out` is
the element type of the result, and `keep` gives a result per row a size of 1 along the axes.
"""

from functools import partial

import numpy as np
from builder import Value, define, join
from harness import tensor

# In the order of the syntax, which is also that of the operands.
OPTIONS = ("offset", "k", "temperature", "zero_masked_rows", "weight", "pos_weight")
OPTIONS += ("ignore_index", "label_smoothing", "reduction")
OPTIONS += ("mask", "bias", "lengths", "scale", "causal", "window_left", "window_right")
OPTIONS += ("bottom_right",)


def named(op, operands, results, axis, options):
    words, operands = [f"softmax.{op}", join(operands, "name")], list(operands)
    if axis is not None:
        words.append(f"axes {list(axis)}" if np.ndim(axis) else f"axis {axis}")
    for option in sorted(options, key=OPTIONS.index):
        value = options[option]
        if isinstance(value, Value):
            words += [option, value.name]
            operands.append(value)
        elif value is True:
            words.append(option)
        elif value is not None:
            words += [option, f"{value:.17e}" if isinstance(value, float) else str(value)]
    types = ", ".join(tensor(*result) for result in results)
    return define(f"{' '.join(words)} : {join(operands, 'type')} -> {types}", operands, *results)


def resize(sizes, axis, *new):
    """`sizes` with `new` in place of each of the axes."""
    axes = np.atleast_1d(axis) % max(len(sizes), 1)
    return [each for d, size in enumerate(sizes) for each in (new if d in axes else [size])]


def get_row_sizes(x, axis, keep):
    return resize(x.sizes, axis, *[1] * keep)


def per_element(op, x, *others, axis=-1, out=None, results=1, **options):
    return named(op, [x, *others], [(x.sizes, out or x.dtype)] * results, axis, options)


def per_row(op, x, *others, axis=-1, out=None, keep=False, results=1, **options):
    result = (get_row_sizes(x, axis, keep), out or x.dtype)
    return named(op, [x, *others], [result] * results, axis, options)


def state(op, x, *others, **options):
    return per_row(op, x, *others, out="f64" if x.dtype == "f64" else "f32", **options)


softmax = partial(per_element, "softmax")
softmax_backward = partial(per_element, "softmax_backward")
log_softmax = partial(per_element, "log_softmax")
log_softmax_backward = partial(per_element, "log_softmax_backward")
logsumexp = partial(per_row, "logsumexp")
logsumexp_backward = partial(per_element, "logsumexp_backward")
entropy = partial(per_row, "entropy")
entropy_backward = partial(per_element, "entropy_backward")
kl_divergence = partial(per_row, "kl_divergence")
kl_divergence_backward = partial(per_element, "kl_divergence_backward", results=2)
cross_entropy_backward = partial(per_element, "cross_entropy_backward")
bce_with_logits_backward = partial(per_element, "bce_with_logits_backward", axis=None)
topk_backward = partial(per_element, "topk_backward")
partial_state = partial(state, "partial", results=2)
cross_entropy_partial = partial(state, "cross_entropy_partial", results=3)


def merge(*parts, **options):
    return state("merge", *parts, results=len(parts), **options)


def topk(x, k, axis=-1, out=None, indices="i64", **options):
    sizes = resize(x.sizes, axis, k)
    return named("topk", [x], [(sizes, out or x.dtype), (sizes, indices)], axis, {"k": k} | options)


def describe_loss(sizes, dtype, options):
    return (sizes if options.get("reduction") == "none" else (), dtype)


def cross_entropy(x, target, axis=-1, out=None, keep=False, **options):
    loss = describe_loss(get_row_sizes(x, axis, keep), out or x.dtype, options)
    return named("cross_entropy", [x, target], [loss], axis, options)


def cross_entropy_with_grad(x, target, axis=-1, out=None, **options):
    loss = describe_loss(resize(x.sizes, axis), out or x.dtype, options)
    return named("cross_entropy_with_grad", [x, target], [loss, (x.sizes, x.dtype)], axis, options)


def bce_with_logits(x, target, out=None, **options):
    loss = describe_loss(x.sizes, out or x.dtype, options)
    return named("bce_with_logits", [x, target], [loss], None, options)


def attention(q, k, v, out=None, logsumexp=None, **options):
    """`logsumexp` is the element type of a second result."""
    results = [((*q.sizes[:-1], v.sizes[-1]), out or q.dtype)]
    results += [(q.sizes[:-1], logsumexp)] * bool(logsumexp)
    return named("attention", [q, k, v], results, None, options)
