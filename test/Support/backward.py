"""Runs the derived gradients of attention, and holds them to NumPy within the contract."""

import numpy as np
import ops
from builder import Value, evaluate, given
from contractions import find_visible, operands
from derivatives import gradient, like

# The weights and the result are rounded to the type, and so is the saved result.
ROUNDING = {"f16": 3 * 2.0**-11, "bf16": 3 * 2.0**-8, "f32": 1e-5, "f64": 1e-13}
SMALLEST = {"f16": 2.0**-24}


def sum_to(x, shape):
    x = x.sum(tuple(range(x.ndim - len(shape))))
    # Heads that share their keys are neighbours.
    for d, size in enumerate(shape):
        x = (
            x.reshape(*x.shape[:d], size, -1, *x.shape[d + 1 :]).sum(d + 1)
            if x.size
            else np.zeros(shape)
        )
    return x


def differentiate(q, k, v, do, dlse, bias=0, scale=None, **options):
    """For q, k, v and the bias: the gradient, and the sum of its terms' magnitudes."""
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    k, v = (np.repeat(np.nan_to_num(x), q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    s = q @ k.swapaxes(-1, -2) * scale + bias
    s = np.where(find_visible(s.shape, **options), s, -np.inf)
    e = np.exp(s - s.max(-1, keepdims=True, initial=np.finfo("f8").min))
    p = e / np.maximum(e.sum(-1, keepdims=True), 1)

    def pull(q, k, v, do, dlse, scale, sign):
        dp = do @ v.swapaxes(-1, -2)
        ds = p * (dp + sign * (p * dp).sum(-1, keepdims=True) + dlse[..., None])
        return ds @ k * scale, ds.swapaxes(-1, -2) @ q * scale, p.swapaxes(-1, -2) @ do, ds

    given = q, k, v, do, dlse, scale
    return zip(pull(*given, -1), pull(*map(abs, given), 1), strict=True)


def check_gradients(qkv, *flags, size=1, learns=True, unread=None, settings=None, **options):
    """Gives what --explain printed. Keys and values past a length are NaN, and so are those at
    the `unread` places, and the cotangents there."""
    q, k, v = qkv
    if "lengths" in options:
        is_past = np.arange(k.stored.shape[-2])[:, None] >= options["lengths"].array.reshape(
            -1, 1, 1, 1
        )
        k, v = (like(x, np.where(is_past, np.nan, x.array)) for x in (k, v))

    def spoil(x):
        return x if unread is None else like(x, np.where(unread[:, None], np.nan, x.array))

    k, v = spoil(k), spoil(v)
    outputs = ops.attention(q, k, v, logsumexp="f64" if q.dtype == "f64" else "f32", **options)
    rng, rows = np.random.default_rng(0), q.stored.shape[:-1]
    shapes = (*rows, v.sizes[-1]), rows
    cotangents = [
        like(y, rng.normal(0, size, shape)) for y, shape in zip(outputs, shapes, strict=True)
    ]
    inputs = [q, k, v] + [options[name] for name in options if name == "bias" and learns]
    given_cotangents = [spoil(cotangents[0]), cotangents[1]]
    found = evaluate(
        gradient(outputs, given_cotangents, inputs),
        "--explain",
        *flags,
        check=False,
        **settings or {},
    )
    options = {name: x.array if isinstance(x, Value) else x for name, x in options.items()}
    expected = differentiate(*(x.array for x in (q, k, v, *cotangents)), **options)
    for name, x, own, pair in zip("qkvb", inputs, found, expected, strict=False):
        exact, terms = (sum_to(each, x.stored.shape) for each in pair)
        allowed = ROUNDING[q.dtype] * terms + SMALLEST.get(x.dtype, 1e-37)
        assert (abs(own - exact) <= allowed).all(), (name, flags, outputs[0].lines[-1])
    return found.printed


def check_documents(*flags, **settings):
    """A mask that is surveyed, with a hole. On Hopper it takes the kernel with five products."""
    i, j = np.indices((270, 400))
    mask = given((i // 100 == j // 100) | (j == 399), "i1")
    qkv = operands((1, 1), 270, 400, 16, dtype="bf16")
    return check_gradients(qkv, *flags, settings=settings, mask=mask)


def check_ragged(*flags, dtype="bf16", **settings):
    """Grouped heads, ragged tiles, a window and a bias."""
    qkv = operands((1, 2), 150, 200, 24, 40, dtype, key_lead=(1, 1))
    bias = given(np.random.default_rng(0).normal(0, 1, (150, 200)), dtype)
    options = {"causal": True, "bottom_right": True, "window_left": 130, "bias": bias}
    return check_gradients(qkv, *flags, settings=settings, **options)
