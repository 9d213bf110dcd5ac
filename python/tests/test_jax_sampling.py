"""sample, filtered_softmax and long top-k in JAX."""

import pytest

pytest.importorskip("jax")

import jax
import jax.numpy as jnp
import numpy as np
import softmax_mlir.jax as sm
from numpy.testing import assert_allclose, assert_array_equal

TENTHS = np.log(np.float32([0.1, 0.2, 0.3, 0.4]))


def test_known_values():
    for cuts in ({"min_p": 0.6}, {"top_k": 3, "top_p": 0.75}, {"mask": TENTHS > -1.5}):
        assert_allclose(sm.filtered_softmax(TENTHS, **cuts), [0, 0, 3 / 7, 4 / 7], atol=1e-6)
    assert sm.sample(jnp.zeros(256), seed=0) == 0xE1


def test_draws_under_jit():
    draw = jax.jit(lambda key, p: sm.sample(np.tile(TENTHS, (20000, 1)), key=key, top_p=p))
    first, again, other = (draw(jax.random.key(n), 0.8) for n in (0, 0, 1))
    assert (first == again).all() and (first != other).any()
    assert_allclose(np.bincount(first) / 20000, np.array([0, 2, 3, 4]) / 9, atol=0.012)


@pytest.mark.parametrize("shape", [(5, 300), (5, 3, 300)])
def test_vmap(shape):
    x = jax.random.normal(jax.random.key(0), shape, "bfloat16")
    functions = [
        lambda x, n: sm.sample(x, seed=n, top_k=n + 9, return_log_prob=True),
        lambda x, n: [sm.sample(x, key=jax.random.key(n), temperature=n / 2)],
        lambda x, n: [sm.filtered_softmax(x, top_k=n, softcap=2.0)],
    ]
    for function in functions:
        together = jax.vmap(function)(x, jnp.arange(5))
        for n in range(5):
            for found, alone in zip(together, function(x[n], jnp.array(n)), strict=True):
                assert_allclose(found[n], alone, rtol=1e-6)


def test_bad_arguments():
    with pytest.raises(ValueError, match="either a key"):
        sm.sample(TENTHS)
    with pytest.raises(ValueError, match="top_p must be in"):
        sm.sample(TENTHS, seed=0, top_p=2)
    with pytest.raises(TypeError, match="top_k: expected signed integers"):
        sm.filtered_softmax(TENTHS, top_k=jnp.ones(()))


def test_long_top_k():
    x = jax.random.normal(jax.random.key(0), (2, 3000))
    assert_array_equal(sm.softmax_topk(x, 1000)[1], jax.lax.top_k(x, 1000)[1])
    found = jax.grad(lambda x: sm.softmax_topk(x, 1000)[0][:, ::2].sum())(x)
    exact = jax.grad(lambda x: jax.lax.top_k(jax.nn.softmax(x), 1000)[0][:, ::2].sum())(x)
    assert_allclose(found, exact, atol=1e-7)
