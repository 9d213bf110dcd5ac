"""Functions as JAX's users write them, each with its inputs."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from jax_support import lse, naive, uniform

X, Y = uniform(200, 4, 33), uniform(150, 4, 33)
LABELS, SEGMENTS = np.int32([3, 0, 32, 7]), np.arange(33, dtype="i4") * 7 % 5


def loss(x, labels):
    return -jnp.log(jnp.take_along_axis(naive(x), labels[:, None], 1)).mean()


def hmm(transitions, emissions):
    def step(alpha, emission):
        return (lse(alpha[:, None] + transitions, 0) + emission,) * 2

    last, alphas = lax.scan(step, emissions[0], emissions[1:])
    return lse(last), alphas


def hmm_of_probabilities(transitions, emissions):
    moves, shows = jnp.exp(transitions), jnp.exp(emissions)
    last, _ = lax.scan(lambda alpha, each: (alpha @ moves * each, None), shows[0], shows[1:])
    return jnp.log(last.sum())


def segment_softmax(x):
    e = jnp.exp(x.T)
    return e / jax.ops.segment_sum(e, SEGMENTS, 5)[SEGMENTS]


def moved(x, y):
    e = jnp.concatenate(
        [jnp.exp(x)[::-1, 1::2], jnp.pad(jnp.exp(y), ((0, 0), (1, 0)), constant_values=2)], 1
    )
    return jnp.log(
        lax.dynamic_update_slice(e, jnp.exp(y)[:1], (LABELS[0] - 1, LABELS[0])).reshape(10, 20)
    )


def branch(x, y):
    e = jnp.exp(x)
    return jnp.log(lax.switch(jnp.argmax(y[:3, 0]), [lambda: e * e, lambda: e + 1, lambda: 1 / e]))


HMM = uniform(3, 5, 5) - 3, uniform(9, 12, 5) - 30
# Those of their exponentials that matter are out of the range of f32.
FORMULAS = {
    "loss": (loss, X, LABELS),
    "kl": (lambda x, y: (naive(x / 2) * jnp.log(naive(x / 2) / naive(y))).sum(-1), X, Y),
    "softplus": (lambda x: jnp.log1p(jnp.exp(x)) + jnp.log(nn.sigmoid(x)), X),
    "log_matmul": (lambda x, y: jnp.log(jnp.exp(x / 2) @ jnp.exp(y).T), X, Y),
    "log_cumsum": (lambda x: jnp.log(jnp.cumsum(jnp.exp(x), 1)), X),
    "log_prod": (lambda x: jnp.log(naive(x[:, :3] / 2).prod(0)), X),
    "signed_prod": (lambda x, y: (jnp.exp(jnp.stack([x, -0.96875 * x])) * y).prod(0), X / 2, Y),
    "log_cumprod": (lambda x: jnp.log(jnp.cumprod(jnp.exp(x / 2), 0)), X),
    "segment_softmax": (segment_softmax, X),
    "moved": (moved, X, Y),
    "branch": (branch, X / 2, Y),
    "hmm": (hmm, HMM[0], HMM[1] - 3),
    "hmm_of_probabilities": (hmm_of_probabilities, HMM[0], HMM[1] + 10),
}


def with_gradient(function, *args):
    """The same, and the gradient of a weighted sum of its results for its first argument."""

    def both(x, *rest):
        results, pull = jax.vjp(lambda x: function(x, *rest), x)
        weigh = lambda y: (np.arange(y.size).reshape(y.shape) % 3 + 1).astype(y.dtype)  # noqa: E731
        return results, pull(jax.tree.map(weigh, results))

    return both, *args


def attend(q, k, v):
    """Heads come second. Those of the keys may be fewer."""
    k, v = (jnp.repeat(each, q.shape[2] // k.shape[2], 2) for each in (k, v))
    s = jnp.einsum("bqhd,bkhd->bhqk", q, k) / jnp.sqrt(q.shape[-1])
    s = jnp.where(jnp.tril(jnp.ones(s.shape[2:], bool)), s, jnp.finfo(s.dtype).min)
    return jnp.einsum("bhqk,bkhd->bqhd", nn.softmax(s), v).reshape(*q.shape[:2], -1)


def gpt2(tokens, embedding, places, mixes, layers):
    def block(x, w):
        q, k, v = jnp.split(nn.standardize(x) @ w[:, :48] + w[0, :48], 3, -1)
        x += attend(*(each.reshape(*x.shape[:2], 2, 8) for each in (q, k, v))) @ w[:, 48:64]
        return x + nn.gelu(nn.standardize(x) @ w[:, 64:]) @ mixes

    x = embedding[tokens] + places[: tokens.shape[1]]
    for w in layers:
        x = block(x, w)
    return nn.log_softmax(nn.standardize(x) @ embedding.T)


def llama(tokens, embedding, mixes, layers):
    def normalize(x):
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)

    def rotate(x):
        angles = jnp.arange(x.shape[1])[:, None, None] * 10000.0 ** (-jnp.arange(2) / 2)
        (a, b), sin, cos = jnp.split(x, 2, -1), jnp.sin(angles), jnp.cos(angles)
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    def block(x, w):
        ends = [(0, 16), (16, 24), (24, 32)]
        q, k, v = ((normalize(x) @ w[:, a:b]).reshape(*x.shape[:2], -1, 4) for a, b in ends)
        x += attend(rotate(q), rotate(k), v) @ w[:, 32:48]
        gate, up = jnp.split(normalize(x) @ w[:, 48:], 2, -1)
        return x + nn.silu(gate) * up @ mixes, None

    x, _ = lax.scan(block, embedding[tokens], layers)
    return nn.softmax(normalize(x) @ embedding.T)


_TOKENS = np.arange(18, dtype="i4").reshape(2, 9) * 5 % 37
_SHARED = _TOKENS, uniform(1, 37, 16)
MODELS = {
    "gpt2": (gpt2, *_SHARED, uniform(1, 12, 16), uniform(1, 24, 16) / 4, uniform(1, 2, 16, 88) / 2),
    "llama": (llama, *_SHARED, uniform(1, 24, 16) / 4, uniform(1, 3, 16, 96) / 2),
}
