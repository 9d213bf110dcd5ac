"""softmax_mlir.jax.dot_product_attention."""

from functools import partial

import pytest

pytest.importorskip("jax")

import numpy as np
import softmax_mlir.jax as ours
from jax_support import close, jax, jnp, uniform

attend, reference = ours.dot_product_attention, jax.nn.dot_product_attention
OPTIONS = {
    "plain": {},
    "causal_window": {"is_causal": True, "local_window_size": (3, 2), "scale": 0.2},
    "bias_mask": {"bias": uniform(2, 1, 4, 9, 11), "mask": np.arange(11) % 3 > 0},
    "lengths": {"key_value_seq_lengths": np.int32([11, 4]), "query_seq_lengths": np.int32([2, 9])},
}


def make(dtype="float32", lead=(2,)):
    shapes = [(*lead, 9, 4, 16), (*lead, 11, 2, 16), (*lead, 11, 2, 16)]
    return [jnp.asarray(uniform(2 + n, *shape) / 2, dtype) for n, shape in enumerate(shapes)]


def with_gradients(function):
    def both(*args):
        results, pull = jax.vjp(function, *args)
        return results, pull(
            jax.tree.map(lambda y: jnp.asarray(uniform(1, *y.shape), y.dtype), results)
        )

    return both


def count_calls(function, *args):
    text = jax.jit(function).lower(*args).compile().as_text()
    assert " dot(" not in text
    return text.count('custom_call_target="softmax_mlir"')


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_each_pass_is_one_call(options, dtype):
    args, function = make(dtype), partial(attend, **options)
    assert count_calls(function, *args) == 1 and count_calls(with_gradients(function), *args) == 2
    exact = with_gradients(partial(reference, **options))(*(x.astype("f4") for x in args))
    tolerance = 3e-4 if dtype == "float32" else 0.15
    close(function(*args), exact[0], tolerance)
    close(with_gradients(function)(*args), exact, tolerance)


def test_a_query_that_sees_nothing_gives_zeros():
    x = jnp.asarray(uniform(30, 3, 1, 4))
    function = partial(attend, key=x, value=x, mask=np.bool_([[1], [0], [1]]))
    gradient = jax.grad(lambda q: function(q).sum())(x)
    assert not function(x)[1].any() and not gradient[1].any() and np.isfinite(gradient).all()


def test_a_bias_a_scale_and_the_logsumexp():
    def spelled(q, k, v, bias, scale):
        k, v = (jnp.repeat(x, 2, 2) for x in (k, v))
        s = 3 * jnp.tanh(jnp.einsum("bihd,bjhd->bhij", q, k) * scale / 3) + bias
        return jnp.einsum("bhij,bjhe->bihe", jax.nn.softmax(s), v), jax.nn.logsumexp(s, -1).mT

    def fused(q, k, v, bias, scale):
        return attend(q, k, v, bias, scale=scale, soft_cap=3, return_residual=True)

    args = *make(), jnp.asarray(uniform(2, 4, 1, 11)), jnp.float32(0.3)
    assert count_calls(with_gradients(fused), *args) == 2
    close(*(with_gradients(f)(*args) for f in (fused, spelled)))
    close(*(jax.grad(lambda q, f=f: f(q, *args[1:])[1].sum())(args[0]) for f in (fused, spelled)))


def test_a_scan_keeps_what_the_gradient_needs():
    def stack(function, q, k, v):
        return jax.lax.scan(lambda x, kv: (function(x, *kv), None), q[0], (k, v))[0]

    args = make(lead=(3,))
    text = jax.jit(with_gradients(partial(stack, attend))).lower(*args).as_text()
    assert text.count("custom_call") == 2
    close(*(with_gradients(partial(stack, f))(*args) for f in (attend, reference)))


TRANSFORMS = {
    "vmap": lambda f: lambda q, k, v: jax.vmap(with_gradients(f), (0, None, 0))(q, k[0], v),
    "of_vmap": lambda f: with_gradients(jax.vmap(f)),
    "checkpoint": lambda f: with_gradients(jax.checkpoint(f)),
    "jvp": lambda f: lambda *x: jax.jvp(f, x, x),
    "twice": lambda f: with_gradients(jax.grad(lambda *x: (f(*x) ** 2).sum())),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transformations(transform):
    close(*(transform(partial(f, is_causal=True))(*make()) for f in (attend, reference)))


def test_a_head_size_that_no_kernel_has():
    x = jnp.asarray(uniform(1, 5, 1, 300))
    close(*(with_gradients(f)(x, x, x) for f in (attend, reference)))


def test_dropout():
    q, k, v = make()
    function = partial(attend, dropout_rate=0.25, dropout_rng=jax.random.key(0))
    weights = function(q, k, jnp.broadcast_to(jnp.eye(11)[:, None], (2, 11, 2, 11)))
    assert 0.2 < (weights == 0).mean() < 0.3

    def spelled(q, k, v):
        k, v = (jnp.repeat(x, 2, 2) for x in (k, v))
        p = jax.nn.softmax(jnp.einsum("bihd,bjhd->bihj", q, k) / 4)
        return jnp.einsum("bihj,bjhe->bihe", p * (weights != 0) / 0.75, v)

    close(*(with_gradients(f)(q, k, v) for f in (function, spelled)))
    close(*(jax.jvp(f, (q, k, v), (q, k, v)) for f in (function, spelled)))
    assert (function(q, k, v) != function(q, k, v, dropout_rng=jax.random.key(1))).any()
    with pytest.raises(ValueError, match="dropout_rng: expected a key"):
        attend(q, k, v, dropout_rate=0.1)
