"""Every named op, with operands in each role that it has."""

import ops
from builder import given
from formulas import softmax
from harness import peaked
from numpy import log
from samples import labels, logits, uniform


def get_separable(shape, dtype="f32", dynamic=False):
    """Results of the ops whose rows are independent. `shape` has rank 3, and axis 1 is reduced."""
    outer, width, inner = shape
    every, rows = ((0, 1, 2), (0, 1)) if dynamic else ((), ())
    x, q = (logits(shape, dtype, 1, seed, every) for seed in (0, 1))
    dy = uniform(shape, -1, 1, dtype, every)
    p = given(softmax(peaked(shape, 1, 2) / 3, 1), dtype, every)
    per_row = uniform((outer, inner), 0.5, 2, dtype, rows)
    kept = uniform((outer, 1, inner), 0.5, 2, dtype, every[::2])
    scalar, weight = given(0.7, dtype), uniform((width,), 0.5, 2, dtype, every[:1])
    chosen = labels(shape, 1, ignored=-100, dynamic=rows)
    k = min(width, 3)
    top = uniform((outer, k, inner), 0, 1, dtype, every[::2])
    places = given((top.array * width).astype("i8") % width, "i32", every[::2])
    states = [uniform(shape, low, 9, "f64" if dtype == "f64" else "f32", every) for low in (-9, 1)]
    smoothed = {"weight": weight, "label_smoothing": 0.1, "axis": 1}
    broadcast = {"weight": kept, "pos_weight": uniform((inner,), 0.5, 2, dtype, every[:1])}
    return [
        ops.softmax(x, axis=1, temperature=per_row),
        ops.softmax(x, axis=[2, 1], zero_masked_rows=True),
        ops.softmax_backward(p, dy, axis=1, temperature=kept),
        ops.log_softmax(x, axis=-2, temperature=scalar),
        ops.log_softmax_backward(given(log(p.array), dtype, every), dy, axis=1),
        ops.logsumexp(x, axis=[1, 2], keep=True),
        ops.logsumexp_backward(x, per_row, axis=1),
        *ops.topk(x, k, axis=1, temperature=per_row),
        ops.topk_backward(x, top, places, top, axis=1, temperature=0.5),
        ops.cross_entropy(x, chosen, reduction="none", **smoothed),
        ops.cross_entropy_backward(x, p, scalar, reduction="sum", **smoothed),
        *ops.cross_entropy_with_grad(x, chosen, axis=1, reduction="none"),
        ops.bce_with_logits(x, p, reduction="none", **broadcast),
        ops.bce_with_logits_backward(x, p, dy, reduction="none", **broadcast),
        ops.entropy(x, axis=1),
        ops.entropy_backward(x, kept, axis=1),
        ops.kl_divergence(x, q, axis=1),
        *ops.kl_divergence_backward(x, q, per_row, axis=1),
        *ops.partial_state(x, axis=1),
        *ops.cross_entropy_partial(x, chosen, axis=1, offset=given(2, "i64")),
        *ops.merge(*states, states[0], axis=1),
    ]


def get_means(shape, dtype="f32", dynamic=False):
    """Results of the ops that reduce over the rows."""
    every, rows = ((0, 1, 2), (0, 1)) if dynamic else ((), ())
    x, p = logits(shape, dtype, 1, 0, every), uniform(shape, 0, 1, dtype, every)
    chosen, scalar = labels(shape, 1, ignored=-100, dynamic=rows), given(0.7, dtype)
    weight = uniform(shape[1:2], 0.5, 2, dtype, every[:1])
    return [
        *ops.cross_entropy_with_grad(x, chosen, axis=1, weight=weight),
        ops.cross_entropy_backward(x, p, scalar, axis=1),
        ops.bce_with_logits(x, p),
        ops.bce_with_logits_backward(x, p, scalar),
    ]
