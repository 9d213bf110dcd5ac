# RUN: %python %s

# Elementwise producers and consumers join the row program: one launch, and no intermediate.

import formulas
import numpy as np
import ops
from builder import apply, broadcast, cast, generic, given, linalg, literal, select, splat
from expect import assert_fused, assert_no_intermediate, expect, log_domain, probability, terms
from harness import LARGEST, run_tests
from numpy import inf
from samples import labels, logits, spread, uniform

SHAPE, HEADS = (24, 1000), (2, 3, 64, 64)
ADD, MULTIPLY = "%r = arith.addf %a, %b : f32", "%r = arith.mulf %a, %b : f32"
MASK = f"""%masked = arith.constant {literal(-inf, "f32")} : f32
    %r = arith.select %b, %a, %masked : f32"""
CAUSAL = f"""%wide = arith.extf %a : bf16 to f32
    %scale = arith.constant 0.125 : f32
    %scaled = arith.mulf %wide, %scale : f32
    %query = linalg.index 2 : index
    %key = linalg.index 3 : index
    %seen = arith.cmpi ule, %key, %query : index
    %masked = arith.constant {literal(-inf, "f32")} : f32
    %r = arith.select %seen, %scaled, %masked : f32"""


def check(bound, value, exact):
    largest = max((each.array for each in value.arguments), key=np.size)
    assert_fused(expect(bound, [(value, exact)], "--explain"), largest)


def check_softmax(scores, exact, axis=-1, **options):
    check(probability, ops.softmax(scores, axis=axis, **options), formulas.softmax(exact, axis))


def random_mask(shape):
    return given(uniform(shape, 0, 1).array < 0.7, "i1")


def test_scale():
    x = logits(SHAPE)
    for scale in (0.125, -0.5, 0):
        check_softmax(x * scale, x.array * scale)
    check_softmax(-x / 4, -x.array / 4)
    check_softmax(linalg("mul", x, splat(2, x)), x.array * 2)
    wide = logits(SHAPE, "f64")
    check_softmax(0.3 * wide, 0.3 * wide.array)


def test_scale_at_run_time():
    x, each = logits(SHAPE), given(np.resize([0.5, -1, 0, 2], SHAPE[0]))
    check_softmax(generic(MULTIPLY, x, (each, "i")), x.array * each.array[:, None])
    check_softmax(generic(MULTIPLY, x, (given(-0.25), "")), x.array * -0.25)
    check_softmax(linalg("mul", x, broadcast(each, x, [1])), x.array * each.array[:, None])


def test_any_scale_with_a_mask_and_padding():
    for shape in [(300, 27), SHAPE]:
        x, mask = logits(shape), random_mask(shape)
        each = given(np.resize([0.5, -1, 0], shape[0]))
        scores = select(mask, generic(MULTIPLY, x, (each, "i")), -inf)
        check_softmax(scores, np.where(mask.array, x.array * each.array[:, None], -inf))
    for scale in (0, -2):
        check_softmax(select(mask, x * scale, -inf), np.where(mask.array, x.array * scale, -inf))


def test_a_scaled_score_is_rounded_once():
    cases = [
        (ops.softmax(0.3 * given(spread([[1e10, 0, -inf]], width))), spread([[1, 0, 0]], width, 0))
        for width in (3, 1025, 300001)
    ]
    expect(probability, [*cases, (ops.softmax(0.3 * given([[1e10, 1e10]])), 0.5)])


def test_bias():
    x, full, column = logits(SHAPE), uniform(SHAPE, -2, 2), uniform(SHAPE[1:], -2, 2)
    check_softmax(x + full, x.array + full.array)
    check_softmax(linalg("add", x, broadcast(column, x, [0])), x.array + column.array)
    turned = uniform(SHAPE[::-1], -2, 2)
    check_softmax(generic(ADD, x, (turned, "j, i")), x.array + turned.array.T)
    check_softmax(generic(ADD, x, (column, "j")), x.array + column.array, axis=0)


def test_boolean_masks():
    x, keys, pairs = logits(HEADS), random_mask((2, 1, 1, 64)), random_mask((64, 64))
    check_softmax(generic(MASK, x, (keys, "i, 0, 0, l")), np.where(keys.array, x.array, -inf))
    scores = linalg("select", broadcast(pairs, x, [0, 1]), x, splat(-inf, x))
    check_softmax(scores, np.where(pairs.array, x.array, -inf))


def test_a_mask_hides_what_is_under_it():
    x, mask = given([[np.nan, 0, inf, 0], [1, 2, 3, 4]]), given([[0, 1, 0, 1], [0] * 4], "i1")
    y = ops.softmax(select(mask, x, -inf), zero_masked_rows=True)
    expect(probability, [(y, [[0, 0.5, 0, 0.5], [0] * 4])])


def test_additive_masks():
    x, mask = logits(HEADS), given(np.where(random_mask((2, 64, 64)).array, 0, -inf))
    check_softmax(generic(ADD, x * 0.5, (mask, "i, k, l")), x.array * 0.5 + mask.array[:, None])


def test_a_finite_mask_is_only_a_number():
    lows = np.array([-1e9, -1e30, -LARGEST["f32"]])[:, None]
    x = given(np.zeros((3, 2)))
    cases = [(x + given(lows * [1, 1]), 0.5), (x + given(lows * [1, 0]), [[0, 1]] * 3)]
    expect(probability, [(ops.softmax(scores), exact) for scores, exact in cases])


def test_causal_mask():
    for shape, dynamic in [(HEADS, []), ((1, 2, 9, 1501), []), ((3, 2, 160, 160), [0, 1, 2, 3])]:
        x = logits(shape, "bf16", dynamic=dynamic)
        exact = np.where(np.tri(*shape[2:]), x.array * 0.125, -inf)
        check_softmax(generic(CAUSAL, x, out="f32"), exact, out="bf16")


def test_soft_capping():
    x, wide = logits(SHAPE), logits(SHAPE, "f64")
    check_softmax(4 * apply("math.tanh", x / 4), 4 * np.tanh(x.array / 4))
    check_softmax(30 * linalg("tanh", wide / 30), 30 * np.tanh(wide.array / 30))


def test_casts():
    for dtype in ("f16", "bf16"):
        x = logits(SHAPE, dtype)
        y = cast("arith.truncf", ops.softmax(cast("arith.extf", x, "f32")), dtype)
        check(probability, y, formulas.softmax(x.array))
    counts = given(logits(SHAPE).array.round(), "i32")
    check_softmax(cast("arith.sitofp", counts, "f32"), counts.array)


def test_consumers():
    x, kept, column = logits(SHAPE), random_mask(SHAPE), given(np.resize([1, 2, 4], SHAPE[1]))
    y, exact = ops.softmax(x), formulas.softmax(x.array)
    check(probability, select(kept, y, 0), exact * kept.array)
    check(probability, generic(MULTIPLY, y / 4, (column, "j")), exact / 4 * column.array)
    check(log_domain, -ops.log_softmax(x), -formulas.log_softmax(x.array))
    check(log_domain, linalg("negf", ops.logsumexp(-x)), -formulas.logsumexp(-x.array))


def test_a_producer_with_two_users():
    x = logits(SHAPE)
    scores, exact = x * 0.5, x.array * 0.5
    cases = [(ops.logsumexp(scores), formulas.logsumexp(exact))]
    cases.append((ops.entropy(scores), formulas.entropy(exact)))
    assert_no_intermediate(expect(log_domain, cases, "--explain"), exact)
    expect(log_domain, [(scores, exact), cases[0]])


def test_every_op_takes_a_producer():
    x, y, dy = logits(SHAPE, "bf16"), labels(SHAPE), uniform(SHAPE[:1], -1, 1)
    scores, exact = cast("arith.extf", x, "f32") * 0.5, x.array * 0.5
    check(log_domain, ops.log_softmax(scores), formulas.log_softmax(exact))
    check(probability, ops.topk(scores, 4)[0], formulas.topk(exact, 4)[0])
    check(log_domain, ops.partial_state(scores)[0], exact.max(-1))
    check(terms(1), ops.logsumexp_backward(scores, dy), formulas.softmax(exact) * dy.array[:, None])
    check(terms(20), ops.kl_divergence(scores, -scores), formulas.kl_divergence(exact, -exact))
    target = uniform(SHAPE, 0, 1)
    cases = [
        (ops.cross_entropy(scores, y), formulas.cross_entropy(exact, y.array)),
        (ops.bce_with_logits(scores, target), formulas.bce_with_logits(exact, target.array)),
    ]
    assert_no_intermediate(expect(log_domain, cases, "--explain"), exact)


run_tests(globals())
