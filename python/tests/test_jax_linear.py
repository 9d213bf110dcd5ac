"""linear_cross_entropy and linear_log_probs in JAX, against all logits in f64."""

from functools import partial

import pytest

pytest.importorskip("jax")

import jax
import jax.numpy as jnp
import numpy as np
import softmax_mlir.jax as ours
from test_jax import platform  # noqa: F401 (a fixture)


def make_head(dtype="float32", tokens=(3, 25), depth=24, words=301):
    rng = np.random.default_rng(0)
    x, w, bias = (rng.normal(size=shape) for shape in ((*tokens, depth), (words, depth), words))
    labels = rng.integers(words, size=tokens)
    labels.flat[::7] = -100
    return *(jnp.asarray(each, dtype) for each in (x, w / 2, bias)), jnp.asarray(labels, "int32")


def write_logits(x, w, bias, softcap):
    logits = x @ w.T + bias
    return softcap * jnp.tanh(logits / softcap) if softcap else logits


def write_loss(
    x,
    w,
    target,
    bias,
    *,
    softcap=None,
    z_loss=0,
    label_smoothing=0,
    class_weight=1,
    reduction="none",
):
    logits = write_logits(x, w, bias, softcap)
    has_labels = target.ndim < x.ndim
    kept = target >= 0 if has_labels else jnp.ones(x.shape[:-1])
    shares = jax.nn.one_hot(target, len(w)) if has_labels else target
    smooth = (shares * (1 - label_smoothing) + label_smoothing / len(w)) * class_weight
    losses = -(smooth * jax.nn.log_softmax(logits)).sum(-1)
    losses = (losses + z_loss * jax.nn.logsumexp(logits, -1) ** 2) * kept
    count = (shares * class_weight).sum() if has_labels else kept.sum()
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / count}[reduction]


def write_log_probs(x, w, target, bias, *, temperature=1, softcap=None):
    logs = jax.nn.log_softmax(write_logits(x, w, bias, softcap) / temperature)
    picked = (logs * jax.nn.one_hot(target, len(w))).sum(-1)
    return picked, -(jnp.exp(logs) * logs).sum(-1) * (target >= 0)


def with_gradients(function, target):
    def total(x, w, bias):
        results = jax.tree.leaves(function(x, w, target, bias))
        return sum((n + 0.75) * each.sum() for n, each in enumerate(results)), results

    return jax.grad(total, (0, 1, 2), has_aux=True)


def check(function, reference, x, w, bias, target, transform=with_gradients, **options):
    found = jax.jit(transform(partial(function, workspace=50_000, **options), target))(x, w, bias)
    with jax.enable_x64():
        wide = [each.astype("float64") for each in (x, w, bias)]
        exact = jax.tree.map(np.asarray, transform(partial(reference, **options), target)(*wide))
    for own, other in zip(jax.tree.leaves(found), jax.tree.leaves(exact), strict=True):
        bound = 1e-5 if own.dtype == "float32" else 2 * float(jnp.finfo(own.dtype).eps)
        np.testing.assert_allclose(np.asarray(own, "f8"), other, atol=bound * abs(other).max())


check_loss = partial(check, ours.linear_cross_entropy, write_loss)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_types(dtype, reduction):
    check_loss(*make_head(dtype), reduction=reduction)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_options(reduction):
    *head, labels = make_head()
    weights = jnp.linspace(0.5, 2, 301)
    options = {"reduction": reduction, "class_weight": weights}
    check_loss(*head, labels, softcap=3.0, z_loss=0.1, **options)
    check_loss(*head, labels, label_smoothing=0.2, **options)
    check_loss(*head, jax.nn.softmax(head[0] @ head[1].T / 3), label_smoothing=0.2, **options)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_log_probs(dtype):
    check(ours.linear_log_probs, write_log_probs, *make_head(dtype), temperature=0.7, softcap=9.0)


def test_nothing_overflows():
    x, w, bias, labels = make_head()
    check_loss((8 * x).round(), (16 * w).round(), 0 * bias, labels, reduction="sum")


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_transforms(reduction):
    def second(function, target):
        gradient = jax.grad(lambda *x: function(x[0], x[1], target, x[2]).sum())
        return lambda *x: jax.jvp(gradient, x, x)

    def mapped(function, target):
        return lambda x, w, bias: jax.vmap(lambda a, b: with_gradients(function, b)(a, w, bias))(
            x, target
        )

    for transform in (second, mapped):
        check_loss(*make_head(tokens=(2, 3), words=11), transform, reduction=reduction)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_memory_is_bounded(reduction):
    x, w, bias, labels = make_head(tokens=(4096,), depth=8, words=4096)
    loss = partial(ours.linear_cross_entropy, reduction=reduction, workspace=1 << 20)
    step = jax.jit(with_gradients(loss, labels)).lower(x, w, bias).compile()
    assert step.memory_analysis().temp_size_in_bytes < 4096 * 4096 * 4 / 4


def test_bad_arguments():
    x, w, bias, labels = make_head()
    with pytest.raises(ValueError, match=r"\(words, depth\)"):
        ours.linear_cross_entropy(x, w.T, labels)
    with pytest.raises(ValueError, match="bias: expected shape"):
        ours.linear_log_probs(x, w, labels, bias[1:])
    with pytest.raises(ValueError, match="temperature must be positive"):
        ours.linear_log_probs(x, w, labels, temperature=0.0)
    if jax.default_backend() == "cpu":
        with pytest.raises(Exception, match="label out of range"):
            ours.linear_cross_entropy(x, w, labels * 0 + 301).block_until_ready()
