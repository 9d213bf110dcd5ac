# RUN: %python %s

# Derived gradients: against finite differences in f64, and where the plain formulas overflow.

from functools import partial

import numpy as np
import ops
from builder import apply, broadcast, define, evaluate, given
from contractions import contract, steps
from derivatives import gradient, like
from expect import assert_fused, expect, terms
from harness import run, run_tests, tensor
from numpy import inf
from numpy.testing import assert_allclose
from samples import labels, logits, uniform

STEP, TOLERANCE = 1e-5, 1e-7
SHAPE = (3, 4, 2)


def listed(values):
    return values if isinstance(values, list) else [values]


def check(*cases):
    """Each case is a function and its arrays. Each gradient is tried in a random direction."""
    rng, gradients, ends, trials = np.random.default_rng(0), [], [], []
    for function, *arrays in cases:
        inputs = [given(x, "f64") for x in arrays]
        outputs = listed(function(*inputs))
        cotangents = [like(y, rng.uniform(0.5, 2, y.sizes)) for y in outputs]
        gradients += gradient(outputs, cotangents, inputs)
        for x in inputs:
            direction = rng.normal(0, 1, x.sizes)
            trials.append((direction, cotangents, outputs[0].lines[-1]))
            for step in (STEP, -STEP):
                moved = given(x.array + step * direction, "f64")
                ends += listed(function(*(moved if each is x else each for each in inputs)))
    ends = iter(evaluate(ends, device="reference", check=False))
    for found, (direction, cotangents, what) in zip(evaluate(gradients), trials, strict=True):
        up, down = (sum((next(ends) * dy.array).sum() for dy in cotangents) for _ in "ud")
        assert_allclose(
            (found * direction).sum(), (up - down) / (2 * STEP), TOLERANCE, TOLERANCE, err_msg=what
        )


def draw(shape=SHAPE, low=-2, high=2, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape)


def test_every_function():
    names = "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt cbrt erf erfc absf floor round sin cos"
    names += " tan sinh cosh tanh asin acos atan asinh atanh"
    cases = [(partial(apply, f"math.{name}"), draw((5,), 0.1, 0.9)) for name in names.split()]
    cases += [(partial(apply, "math.acosh"), draw((5,), 1.1, 3))]
    pairs = [f"arith.{name}f" for name in ("add", "sub", "mul", "div", "rem", "maximum", "minnum")]
    pairs += ["math.powf", "math.atan2", "math.copysign"]
    check(*cases, *((partial(apply, op), draw((5,), 0.1, 3), draw((5,), seed=1)) for op in pairs))


def test_the_family():
    x, y, each = draw(), draw(seed=1), draw((3, 2), 0.5, 2)
    check(
        (lambda x, t: ops.softmax(x, axis=1, temperature=t), x, each),
        (partial(ops.log_softmax, axis=(0, 2)), x),
        (partial(ops.logsumexp, axis=1, keep=True), x),
        (ops.entropy, x),
        (partial(ops.kl_divergence, axis=1), x, y),
        (lambda x, t: ops.topk(x, 2, axis=1, temperature=t)[0], x, each),
    )


def test_losses():
    x, shares, weight = draw(), draw(low=0, high=1), draw((4,), 0.2, 2)
    target, loss = labels(SHAPE, 1, ignored=-100), partial(ops.cross_entropy, axis=1)
    check(
        (lambda x, w: loss(x, target, weight=w, label_smoothing=0.25), x, weight),
        (partial(loss, reduction="none"), x, shares),
        (lambda x, y, w: ops.bce_with_logits(x, y, pos_weight=w), x, shares, draw((2,), 0.2, 2)),
    )


def test_gradients_have_gradients():
    check(
        (partial(ops.softmax_backward, axis=1), draw(low=0, high=1), draw(seed=1)),
        (partial(ops.entropy_backward, axis=1), draw(), draw((3, 2))),
        (lambda x, dy: gradient([ops.logsumexp(x)], [dy], [x]), draw(), draw((3, 4))),
    )


def move(text, sizes, *operands):
    return define(text.format(*operands, t=tensor(sizes, "f64")), operands, (sizes, "f64"))


def test_tensor_ops_between_programs():
    def function(x, y):
        flat = move(
            "tensor.collapse_shape {0.name} [[0], [1, 2]] : {0.type} into {t}",
            (3, 8),
            ops.softmax(x),
        )
        part = move(
            "tensor.extract_slice {0.name}[0, 1] [3, 3] [1, 2] : {0.type} to {t}", (3, 3), flat
        )
        both = move(
            "tensor.concat dim(1) {0.name}, {1.name} : ({0.type}, {1.type}) -> {t}",
            (3, 11),
            part,
            flat,
        )
        return ops.log_softmax(both * broadcast(y, both, [0]))

    def multiply(x, w):
        zeros = move("arith.constant dense<0.0> : {t}", (3, 5))
        text = (
            "linalg.matmul ins({0.name}, {1.name} : {0.type}, {1.type}) outs({2.name} : {t}) -> {t}"
        )
        return ops.entropy(move(text, (3, 5), x, w, zeros))

    check((function, draw(), draw((11,))), (multiply, draw((3, 4)), draw((4, 5))))


def test_attention():
    def attend(q, k, v, bias):
        return ops.attention(q, k, v, bias=bias, causal=True, logsumexp="f64")

    check((attend, draw((4, 5, 3)), draw((2, 6, 3)), draw((2, 6, 2)), draw((4, 1, 6))))


def test_a_scale_and_a_weight_of_0_have_slopes():
    def attend(q, k, v, scale, weight):
        body = """%s = arith.mulf %dot, %a; %e = math.exp %s; %w = arith.mulf %e, %b;
            %l = softmax.sum %w; %t = arith.mulf %w, %v; %o = softmax.sum %t;
            %r = arith.divf %o, %l"""
        return contract(steps(body), q, k, v, (scale, "h"), (weight, "j"))

    inputs = [given(x) for x in ([[[1]]], [[[0], [1], [3]]], [[[0], [4], [5]]], [0], [1, 1, 0])]
    *_, by_scale, by_weight = gradient([attend(*inputs)], [given([[[1]]])], inputs)
    expect(terms(4), [(by_scale, [1]), (by_weight, [-1, 1, 1.5])])


def test_far_and_hidden_scores():
    x, ones = given([[1000, 1000 + np.log(3), -inf], [-1e4, -1e4, -2e4]]), given([1, 1])
    p = np.exp(x.array - x.array.max(1, keepdims=True))
    p /= p.sum(1, keepdims=True)
    logs = np.log(np.where(p > 0, p, 1))
    cases = [
        (ops.logsumexp(x), p),
        (ops.entropy(x), -p * (logs - (p * logs).sum(1, keepdims=True))),
        (ops.cross_entropy(x, given([0, 2], "i32"), reduction="none"), p - np.eye(3)[[0, 2]]),
    ]
    expect(terms(2), [(gradient([y], [ones], [x])[0], exact) for y, exact in cases])


def test_an_ignored_row_has_no_gradient():
    x = given([[np.nan, 0], [inf, 0], [-inf, -inf], [0, 0]])
    loss = ops.cross_entropy(x, given([-100, -100, -100, 0], "i64"))
    expect(terms(1), [(gradient([loss], [given(1)], [x])[0], [[0, 0]] * 3 + [[-0.5, 0.5]])])


def test_a_gradient_is_one_kernel():
    x = logits((24, 1024), "bf16")
    for y in (ops.log_softmax(x), ops.entropy(x)):
        assert_fused(
            evaluate(gradient([y], [uniform(y.sizes, -1, 1, "bf16")], [x]), "--explain"), x.array
        )


def test_random_bits():
    """The key of zeros is the known answer of Philox4x32-10."""
    source = """func.func @f(%seed: tensor<i64>) -> (tensor<3x70xi32>, tensor<3x70xi1>) {
      %words = tensor.empty() : tensor<3x70xi32>
      %flags = tensor.empty() : tensor<3x70xi1>
      %r:2 = softmax.rows axis 1 ins(%seed : tensor<i64>)
          outs(%words, %flags : tensor<3x70xi32>, tensor<3x70xi1>) {
      ^bb0(%s: i64):
        %i = softmax.index 0
        %j = softmax.index 1
        %key = softmax.random_key %s, %i
        %bits = softmax.random_bits %key at %i, %j
        %known = arith.constant 0xE169C58D6627E8D5 : i64
        %is_known = arith.cmpi eq, %key, %known : i64
        softmax.yield %bits, %is_known : i32, i1
      }
      return %r#0, %r#1 : tensor<3x70xi32>, tensor<3x70xi1>
    }"""
    bits, is_known = run(source, [np.int64(0)], results=2)
    assert is_known[0].all() and not is_known[1:].any() and len(np.unique(bits)) == bits.size


run_tests(globals())
