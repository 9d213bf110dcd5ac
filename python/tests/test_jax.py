"""softmax_mlir.jax, on each device that JAX has."""

import re
from functools import partial

import pytest

pytest.importorskip("jax")

import jax
import jax.numpy as jnp
import numpy as np
import softmax_mlir.jax as ours
from jax import lax, nn
from jax_programs import FORMULAS, LABELS, MODELS, X, Y, loss, with_gradient
from jax_support import close, exact, lse, naive, uniform

pytestmark = pytest.mark.filterwarnings("error:softmax_mlir")


@pytest.fixture(autouse=True, params=["cpu", "gpu"])
def platform(request):
    if request.param == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    with jax.default_device(jax.devices(request.param)[0]):
        yield


def total(function):
    return lambda x: (function(x) ** 2).sum()


def stacked(function):
    return lambda x: function(jnp.stack([x, x[::-1] / 2]))


TRANSFORMS = {
    "eager": lambda f: f,
    "grad": lambda f: jax.grad(total(f)),
    "jit_value_and_grad": lambda f: jax.jit(jax.value_and_grad(total(f))),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (jnp.cos(x),)),
    "vmap": lambda f: lambda x: jax.vmap(f, 2)(jnp.stack([x, -x], 2)),
    "vmap_grad": lambda f: stacked(jax.vmap(jax.grad(total(f)))),
    "grad_vmap": lambda f: jax.grad(total(stacked(jax.vmap(f)))),
    "grad_scan": lambda f: jax.grad(total(stacked(partial(lax.map, f)))),
    "grad_checkpoint": lambda f: jax.grad(total(jax.checkpoint(f))),
    "hessian": lambda f: lambda x: jax.hessian(total(lambda z: f(x.at[0, :2].set(z))))(x[0, :2]),
    "grad_grad": lambda f: jax.grad(lambda x: (jax.grad(total(f))(x) * jnp.cos(x)).sum()),
}
# Several shares of each row matter, although no exponential is in range.
Z = uniform(3, 4, 33) + np.float32([[100], [-110], [0], [95]])


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transformations(transform):
    formula = partial(loss, labels=LABELS)
    close(transform(ours.compile(formula))(jnp.asarray(Z)), exact(transform(formula), Z))
    named = transform(lambda x: ours.softmax(x)[:, 0] + ours.cross_entropy(x, LABELS))
    written = transform(lambda x: naive(x)[:, 0] + lse(x) - x[np.arange(4), LABELS])
    close(named(jnp.asarray(Z)), exact(written, Z))


@pytest.mark.parametrize("case", FORMULAS.values(), ids=FORMULAS)
def test_formulas_and_their_gradients_are_stable(case):
    function, *args = case
    found = jax.jit(with_gradient(ours.compile(function))[0])(*args)
    close(found, exact(*with_gradient(*case)))


@pytest.mark.parametrize("case", MODELS.values(), ids=MODELS)
def test_a_model_and_its_gradient(case):
    function, tokens, *weights = case

    def step(model):
        return jax.value_and_grad(lambda *w: (model(tokens, *w)[..., 3] ** 2).sum(), (0, -1))

    close(ours.compile(function)(tokens, *weights), exact(*case))
    close(jax.jit(step(ours.compile(function)))(*weights), exact(step(function), *weights), 2e-3)


def test_xla_keeps_the_matmuls_and_runs_each_once():
    def model(w, x):
        return (jnp.tanh(naive(x @ w) @ w.T) ** 2).sum()

    args = uniform(1, 8, 300), uniform(1, 4, 8)
    texts = [
        jax.jit(jax.value_and_grad(each)).lower(*args).compile().as_text()
        for each in (ours.compile(model), model)
    ]
    assert 'custom_call_target="softmax_mlir"' in texts[0] and "callback" not in texts[0]
    counts = [len(re.findall(r' dot\(|custom_call_target="__cublas', text)) for text in texts]
    assert counts[0] == counts[1] > 0


def test_a_call_copies_nothing():
    text = jax.jit(ours.softmax).lower(X).compile().as_text()
    ops = re.findall(r"= \S+ ([\w-]+)\(", text)
    assert ops == ["parameter", "custom-call"]


def test_a_mean_loss_and_its_gradient_take_one_call():
    step = jax.jit(jax.value_and_grad(partial(ours.cross_entropy, reduction="mean")))
    text = step.lower(X, LABELS).compile().as_text()
    assert re.findall(r"= .*? (custom-call|conditional|copy|fusion)\(", text) == ["custom-call"]
    close(step(X, LABELS), exact(jax.value_and_grad(loss), X, LABELS))


def test_a_naive_loss_takes_one_exponential_in_each_pass():
    function = jax.jit(jax.value_and_grad(ours.compile(loss)))
    programs = re.findall(r'program = "([^"]*)"', function.lower(X, LABELS).as_text())
    assert {program.count("math.exp") for program in programs} == {1}
    # JAX gives NaN for a label out of range, and no gradient to its row.
    labels = np.int32([3, -1, 33, -40])
    close(function(X, labels), exact(jax.value_and_grad(loss), X, labels))


def test_trees_closures_keys_and_static_arguments():
    def outer(scale):
        @partial(ours.compile, static_argnames="axis")
        def inner(tree, key, *, axis):
            keeps = jax.random.bernoulli(key, 0.5, X.shape)
            return {"y": lse(jnp.where(keeps, tree["x"] * scale, 0), axis), "n": None}, keeps

        result, keeps = inner({"x": X}, jax.random.key(0), axis=0)
        return result["y"].sum(), keeps

    found, keeps = jax.grad(outer, has_aux=True)(1.0)
    close(found, exact(lambda x: (naive(jnp.where(keeps, x, 0), 0) * x * keeps).sum(), X))


def test_forward_mode_through_a_while_loop():
    def function(x):
        return lax.while_loop(lambda a: a.max() < 150, lambda a: a + naive(a) * 40, x)

    push = TRANSFORMS["jvp"]
    close(push(ours.compile(function))(jnp.asarray(Z)), exact(push(function), Z), 2e-3)


def test_a_lost_exponential_names_its_line():
    def function(x):
        return jnp.log(jnp.floor(jnp.exp(x)))

    with pytest.warns(RuntimeWarning, match="leaves its formula") as caught:
        ours.compile(function)(X)
    assert (caught[0].filename, caught[0].lineno) == (
        __file__,
        function.__code__.co_firstlineno + 1,
    )
    with pytest.raises(ValueError, match=r"test_jax.py:\d+: an exponential leaves"):
        ours.compile(function, strict=True)(X)


def entropy(x, axis):
    return -(naive(x, axis) * jnp.log(naive(x, axis))).sum(axis)


def smoothed(x, y):
    shares = (nn.one_hot(LABELS, 33) * 0.9 + 0.1 / 33) * abs(y[0])
    return -(shares * jnp.log(naive(x))).sum(1) * (LABELS != 0)


def topk(x, y):
    return lax.top_k(naive(x / 2), 3)[0]


MASK = np.arange(132).reshape(4, 33) % 5 > np.int32([[0], [1], [9], [2]])
NAMED = {
    "softmax": (lambda x, y: ours.softmax(x, (0, 1)), lambda x, y: naive(x, (0, 1))),
    "where": (lambda x, y: ours.softmax(x, where=MASK), lambda x, y: nn.softmax(x, where=MASK)),
    "log_softmax": (lambda x, y: ours.log_softmax(x, 0), lambda x, y: nn.log_softmax(x, 0)),
    "logsumexp": (
        lambda x, y: ours.logsumexp(x, keepdims=True),
        lambda x, y: lse(x, None)[None, None],
    ),
    "entropy": (lambda x, y: ours.entropy(x), lambda x, y: entropy(x, 1)),
    "kl": (
        lambda x, y: ours.kl_div_logits(x, y),
        lambda x, y: (naive(y) * jnp.log(naive(y) / naive(x))).sum(1),
    ),
    "soft_targets": (
        lambda x, y: ours.cross_entropy(x, abs(y)),
        lambda x, y: -(abs(y) * nn.log_softmax(x)).sum(1),
    ),
    "options": (
        lambda x, y: ours.cross_entropy(
            x, LABELS, weight=abs(y[0]), ignore_index=0, label_smoothing=0.1
        ),
        smoothed,
    ),
    "mean": (
        lambda x, y: ours.cross_entropy(
            x, LABELS, weight=abs(y[0]), ignore_index=0, label_smoothing=0.1, reduction="mean"
        ),
        lambda x, y: smoothed(x, y).sum() / abs(y[0, LABELS[LABELS != 0]]).sum(),
    ),
    "binary": (
        lambda x, y: ours.binary_cross_entropy_with_logits(x, y, pos_weight=y[0]),
        lambda x, y: y[0] * y * nn.softplus(-x) + (1 - y) * nn.softplus(x),
    ),
    "topk": (lambda x, y: ours.softmax_topk(x, 3, temperature=2)[0], topk),
}


@pytest.mark.parametrize("name", NAMED)
def test_named_functions_and_both_gradients(name):
    def step(function):
        def squares(x, y):
            return (function(x, y) ** 2).sum()

        return lambda x, y: (function(x, y), jax.grad(squares)(x, y), jax.grad(squares, 1)(x, y))

    named, formula = NAMED[name]
    close(jax.jit(step(named))(Z, Y / 50), exact(step(formula), Z, Y / 50))


def test_types_and_edges():
    half = jnp.asarray(Z, "bfloat16")
    assert ours.softmax(half).dtype == half.dtype
    close(ours.softmax(half), exact(naive, np.asarray(half, "f4")), 1e-2)
    close(ours.softmax(jnp.int32([5, 5])), np.float32([0.5, 0.5]))
    assert ours.logsumexp(3.0) == 3 and ours.logsumexp(jnp.zeros((2, 0)), 1)[0] == -np.inf
    with jax.enable_x64(True):
        close(ours.log_softmax(np.float64(Z)), exact(nn.log_softmax, Z), 1e-12)


def test_mistakes_name_the_argument():
    with pytest.raises(ValueError, match="axis: expected values in"):
        ours.softmax(X, 2)
    with pytest.raises(TypeError, match="x: expected real floats"):
        ours.softmax(X * 1j)
    with pytest.raises(ValueError, match=r"target: expected shape \(4,\)"):
        ours.cross_entropy(X, LABELS[:3])
    if jnp.zeros(()).device.platform == "cpu":
        with pytest.raises(Exception, match=r"label out of range: 40 is not in \[0, 33\)"):
            ours.cross_entropy(X, np.int32([0, 40, 0, 0])).block_until_ready()


@pytest.mark.parametrize("function", [ours.softmax, ours.compile(naive)], ids=["named", "compiled"])
def test_inside_shard_map(function):
    mesh, rows = jax.make_mesh((1,), ("rows",), (jax.sharding.AxisType.Auto,)), jax.P("rows")
    sharded = jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=rows)
    close(jax.jit(with_gradient(sharded)[0])(X / 20), exact(*with_gradient(naive, X / 20)))
