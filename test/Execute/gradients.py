# RUN: %python %s

# Backward ops: against finite differences of their forward ops, and on rows that have none.

from functools import partial

import formulas
import numpy as np
import ops
from builder import evaluate, given
from expect import assert_no_intermediate, assert_within, exactly, expect, log_domain, terms
from harness import FLOATS, LARGEST, in_parallel, run_tests
from numpy import inf, nan
from numpy.testing import assert_allclose
from samples import LONG, get_special_rows, labels, logits, rising, spread, uniform

# A central difference is off by about STEP^2 + 1e-15 / STEP, times the size of the function.
STEP, TOLERANCE = 1e-5, 1e-8
SHAPE = (3, 4, 2)


def run_forward(values):
    """The reference compiles nothing, and other tests hold each device's forward ops to it."""
    return evaluate(values, device="reference", check=False)


def differentiate(forward, x, dy):
    steps = STEP * np.eye(x.array.size).reshape(-1, *x.sizes)
    ys = run_forward([forward(given(x.array + s, "f64")) for step in steps for s in (step, -step)])
    slopes = [((up - down) * dy).sum() for up, down in zip(ys[::2], ys[1::2], strict=True)]
    return np.reshape(slopes, x.sizes) / (2 * STEP)


def check(forward, backward):
    """`backward` takes the input of `forward`, and a gradient for its result."""
    x = uniform(SHAPE, -2, 2, "f64")
    dy = given(np.random.default_rng(3).uniform(0.5, 2, forward(x).sizes), "f64")
    found = evaluate([backward(x, dy)])[0]
    assert_allclose(found, differentiate(forward, x, dy.array), rtol=0, atol=TOLERANCE)


def saved(value):
    """A forward result, as an argument of the backward function."""
    return given(run_forward([value])[0], value.dtype)


def get_temperatures():
    return [None, 0.7, given(-1.5, "f64"), uniform((3, 2), 0.5, 3, "f64")]


def test_softmax_and_log_softmax():
    def check_pair(op, backward, **options):
        forward = partial(op, **options)
        check(forward, lambda x, dy: backward(saved(forward(x)), dy, **options))

    for pair in [(ops.softmax, ops.softmax_backward), (ops.log_softmax, ops.log_softmax_backward)]:
        check_pair(*pair, axis=(0, 2))
        for temperature in get_temperatures():
            check_pair(*pair, axis=1, temperature=temperature)


def test_logsumexp_and_entropy():
    pairs = [(ops.logsumexp, ops.logsumexp_backward), (ops.entropy, ops.entropy_backward)]
    for forward, backward in pairs:
        for axis, keep in [(-1, False), (1, True), ((0, 2), False)]:
            check(partial(forward, axis=axis, keep=keep), partial(backward, axis=axis))


def test_kl_divergence():
    other = logits(SHAPE, "f64")
    for axis in (1, (0, 2)):
        kl, both = (
            partial(op, axis=axis) for op in (ops.kl_divergence, ops.kl_divergence_backward)
        )
        check(lambda p, kl=kl: kl(p, other), lambda p, dy, both=both: both(p, other, dy)[0])
        check(lambda q, kl=kl: kl(other, q), lambda q, dy, both=both: both(other, q, dy)[1])


def test_topk():
    def check_top(k, indices, **options):
        def backward(x, dy):
            top = ops.topk(x, k, indices=indices, **options)
            return ops.topk_backward(x, *map(saved, top), dy, **options)

        check(lambda x: ops.topk(x, k, **options)[0], backward)

    check_top(1, "i32", axis=-1)
    for k, temperature in zip((2, 3, 2, 4), get_temperatures(), strict=True):
        check_top(k, "i64", axis=1, temperature=temperature)


def test_cross_entropy():
    def check_loss(target, **options):
        forward = partial(ops.cross_entropy, target=target, axis=1, **options)
        check(forward, lambda x, dy: ops.cross_entropy_backward(x, target, dy, axis=1, **options))
        x = uniform(SHAPE, -2, 2, "f64")
        loss, dx = evaluate(ops.cross_entropy_with_grad(x, target, axis=1, **options))
        assert_within(log_domain, loss, run_forward([forward(x)])[0], "f64")
        assert_allclose(dx, differentiate(forward, x, 1), rtol=0, atol=TOLERANCE)

    weight, shares = uniform((4,), 0.2, 2, "f64"), uniform(SHAPE, 0, 0.6, "f64")
    check_loss(labels(SHAPE, 1, ignored=-100))
    check_loss(labels(SHAPE, 1, "i32"), weight=weight, reduction="none")
    check_loss(labels(SHAPE, 1, "i32"), label_smoothing=0.1, reduction="sum")
    check_loss(labels(SHAPE, 1, ignored=2), weight=weight, ignore_index=2, label_smoothing=0.25)
    check_loss(shares, reduction="none")
    check_loss(shares, weight=weight, label_smoothing=0.1)


def test_bce_with_logits():
    def check_loss(**options):
        y = uniform(SHAPE, 0, 1, "f64")
        forward = partial(ops.bce_with_logits, target=y, **options)
        check(forward, lambda x, dy: ops.bce_with_logits_backward(x, y, dy, **options))

    check_loss()
    check_loss(weight=uniform((3, 1, 1), 0.2, 2, "f64"), reduction="sum")
    check_loss(pos_weight=uniform((2,), 0.2, 2, "f64"), reduction="none")
    check_loss(weight=uniform(SHAPE, 0.2, 2, "f64"), pos_weight=given(3, "f64"))


def get_gradients(x, dynamic=()):
    """Of every op that has an axis, on a matrix."""
    shape, dtype = x.array.shape, x.dtype
    dy, each = (uniform(s, -1, 1, dtype, dynamic) for s in (shape, shape[:1]))
    k = min(shape[1], 5)
    values, indices = formulas.topk(x.array, k)
    top = [given(values, dtype), given(indices, "i64"), uniform((shape[0], k), -1, 1, dtype)]
    return [
        ops.softmax_backward(given(formulas.softmax(x.array), dtype, dynamic), dy),
        ops.log_softmax_backward(given(formulas.log_softmax(x.array), dtype, dynamic), dy),
        ops.logsumexp_backward(x, each),
        ops.entropy_backward(x, each),
        *ops.kl_divergence_backward(x, logits(shape, dtype, seed=1, dynamic=dynamic), each),
        ops.topk_backward(x, *top),
        *ops.cross_entropy_with_grad(x, labels(shape, ignored=-100, dynamic=dynamic)),
    ]


def test_every_type_and_width_against_the_reference():
    def check_width(x, dynamic=()):
        results = evaluate(get_gradients(x, dynamic), "--explain")
        if x.array.size > 20000:
            assert_no_intermediate(results, x.array)

    work = [[logits((70, 3), "f16")], [logits((9, 197), dynamic=[0]), [0]]]
    work += [[logits((24, 1024))], [logits((1, 50257), "bf16")], [given(rising(5001), "f64")]]
    in_parallel(lambda each: check_width(*each), work)


def test_a_dynamic_width():
    x = logits((3, 1500), "bf16", dynamic=[0, 1])
    gradient = ops.logsumexp_backward(x, given([1, -1, 0.5]), out="f32")
    expect(terms(1, 30), [(gradient, formulas.softmax(x.array) * [[1], [-1], [0.5]])])


def test_the_gradient_over_the_logits():
    def check_in_place(shape, dtype):
        x, y = logits(shape, dtype), labels(shape)
        loss, dx = ops.cross_entropy_with_grad(x, y, out="f32", reduction="sum")
        found, total = evaluate([dx, loss], "--internal-in-place")
        exact = formulas.softmax(x.array) - (y.array[:, None] == np.arange(shape[1]))
        assert_within(terms(2), found, exact, dtype)
        exact = formulas.cross_entropy(x.array, y.array, reduction="sum")
        assert_within(log_domain, total, exact, "f32")

    work = [((70, 3), "f32"), ((9, 197), "f16"), ((3, 1024), "f32"), ((2, 50257), "bf16")]
    in_parallel(lambda each: check_in_place(*each), [*work, (LONG, "bf16")])


def test_the_loss_sees_the_logits_and_not_the_gradient():
    """Without the flag, softmax-run itself fails if the logits change."""
    loss, dx = ops.cross_entropy_with_grad(given([[1, 2, 3]]), given([2], "i64"))
    for flags in ([], ["--internal-in-place"]):
        expect(terms(1), [(dx, [[0.09003057, 0.24472847, -0.33475904]]), (loss, 0.407606)], *flags)


def test_special_rows():
    def check_rows(dtype, width):
        x, ones = given(spread(get_special_rows(dtype), width), dtype), given(np.ones(7), dtype)
        shares = np.array([[0, 0.5, 0.5], *[[nan] * 3] * 3, *[[1 / 3] * 3] * 2, [1, 0, 0]])
        losses = ops.cross_entropy_backward(x, given([0] * 7, "i32"), ones, reduction="none")
        cases = [
            (ops.logsumexp_backward(x, ones), shares),
            (ops.entropy_backward(x, ones), 0 * shares),
            (losses, shares - [1, 0, 0]),
        ]
        expect(terms(2), [(value, spread(exact, width, 0)) for value, exact in cases])

    in_parallel(lambda each: check_rows(*each), [("f32", 3), ("f64", 3), ("bf16", 5000)])


def test_masked_classes_in_kl():
    p, q = given([[-inf, 0, 0]] * 2), given([[0, 0, 0], [-inf, 1, 1]])
    dp, dq = ops.kl_divergence_backward(p, q, given([3, 3]))
    expect(terms(6), [(dp, 0), (dq, [[1, -0.5, -0.5], [0, 0, 0]])])


def test_ignored_rows():
    rows = get_special_rows("f32")
    x, y = given([*rows, [0, 0, 0]]), given([-100] * len(rows) + [1], "i64")
    options = {"weight": given([1, 2, 3]), "label_smoothing": 0.1}
    *mixed, alone = evaluate(
        [
            ops.cross_entropy_with_grad(x, y)[1],
            ops.cross_entropy_backward(x, y, given(2), **options),
            ops.cross_entropy_with_grad(given(rows), given([-100] * len(rows), "i32"))[1],
        ]
    )
    assert not alone.any() and all(dx[-1].all() and not dx[:-1].any() for dx in mixed)


def test_an_index_that_repeats_in_topk_adds_up():
    x, values, indices = given([[0] * 4]), given([[0.25] * 2]), given([[2, 2]], "i32")
    gradient = ops.topk_backward(x, values, indices, given([[1, 3]]))
    expect(terms(2), [(gradient, [[-0.25, -0.25, 0.75, -0.25]])])


def test_bce_at_the_limits():
    def get_case(dtype):
        m = LARGEST[dtype]
        x, y = given([-inf, -inf, inf, inf, -m, m, 0], dtype), given([0, 1, 0, 1, 1, 0, 1], dtype)
        gradient = ops.bce_with_logits_backward(x, y, given(1), reduction="sum")
        return gradient, [0, -1, 1, 0, -1, 1, -0.5]

    expect(terms(1), [get_case(dtype) for dtype in FLOATS])


def test_empty_tensors():
    cases = []
    for shape in [(0, 16), (3, 0)]:
        x, each = given(np.zeros(shape)), given(np.ones(shape[0]))
        gradients = [ops.softmax_backward(x, x), ops.entropy_backward(x, each)]
        gradients.append(ops.cross_entropy_with_grad(x, given(-100 * each.array, "i64"))[1])
        cases += [(gradient, x.array) for gradient in gradients]
    expect(exactly, cases)


run_tests(globals())
