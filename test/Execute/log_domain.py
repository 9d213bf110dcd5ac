# RUN: %python %s

# log_softmax, logsumexp, entropy and KL divergence.

import formulas
import numpy as np
from builder import evaluate, given
from expect import count_launches, exactly, expect, log_domain, terms
from harness import FLOATS, LARGEST, in_parallel, run_tests
from numpy import inf, log, nan
from ops import entropy, kl_divergence, log_softmax, logsumexp
from samples import LONG, SHAPES, get_special_rows, logits, rising, spread

UNARY = [
    (log_softmax, formulas.log_softmax),
    (logsumexp, formulas.logsumexp),
    (entropy, formulas.entropy),
]


def get_cases(x, axis=-1, **options):
    return [(op(x, axis=axis, **options), formula(x.array, axis)) for op, formula in UNARY]


def check_kl(p, q, axis=-1, **options):
    logs = [formulas.log_softmax(each.array, axis) for each in (p, q)]
    magnitude = (np.exp(logs[0]) * (1 - logs[0] - logs[1])).sum(axis).max()
    exact = formulas.kl_divergence(p.array, q.array, axis)
    expect(terms(magnitude), [(kl_divergence(p, q, axis=axis, **options), exact)])


def check_all(shape, dtype, axis=-1, dynamic=(), **options):
    p, q = (logits(shape, dtype, axis, seed, dynamic) for seed in (0, 1))
    expect(log_domain, get_cases(p, axis, **options))
    check_kl(p, q, axis, **options)


def test_widths():
    for shape, dtype in zip([*SHAPES, LONG], 4 * ["f32", "bf16"], strict=True):
        check_all(shape, dtype, out="f32")


def test_every_type():
    for dtype in ("f16", "bf16", "f64"):
        check_all((5, 333), dtype)
    check_all((4, 40), "f32", out="f64")
    check_kl(logits((4, 40), "f16"), logits((4, 40), "f32", seed=1), out="f32")


def test_other_axes_and_several():
    for shape, axis in [((150, 12), 0), ((2, 21, 48), -2), ((3, 5, 40), (1, 2))]:
        check_all(shape, "f32", axis)
    check_all((4, 3, 50), "f32", (2, 0))


def test_rank_zero_and_results_that_keep_their_axes():
    x, one = logits((3, 5, 8)), given(7.5)
    cases = [
        (logsumexp(x, axis=1, keep=True), formulas.logsumexp(x.array, 1)[:, None]),
        (entropy(x, axis=(0, 1, 2), keep=True), [[[formulas.entropy(x.array.ravel())]]]),
    ]
    expect(log_domain, [*cases, (log_softmax(one), 0), (logsumexp(one), 7.5), (entropy(one), 0)])


def test_dynamic_shapes():
    check_all((9, 200), "bf16", dynamic=[0], out="f32")
    x = logits((3, 1500), dynamic=[0, 1])
    expect(log_domain, [(entropy(x), formulas.entropy(x.array))])


def test_empty_rows():
    x = given(np.zeros((3, 0)))
    cases = [(logsumexp(x), [-inf] * 3), (entropy(x), [0] * 3), (kl_divergence(x, x), [0] * 3)]
    expect(exactly, [*cases, (log_softmax(x), np.zeros((3, 0)))])


def test_zero_rows():
    x = given(np.zeros((0, 16)), dynamic=[0])
    results = evaluate([log_softmax(x), logsumexp(x), entropy(x), kl_divergence(x, x)], "--explain")
    assert [y.shape for y in results] == [(0, 16), (0,), (0,), (0,)]
    assert count_launches(results) == 0


def test_special_rows():
    def check(dtype, width, axis):
        m, two, three = LARGEST[dtype], log(2), log(3)
        logs = [[-inf, -two, -two], *[[nan] * 3] * 3, *[[-three] * 3] * 2, [0, -inf, -m]]
        x, logs = (spread(rows, width) for rows in (get_special_rows(dtype), logs))
        x, logs = given(np.moveaxis(x, 1, axis), dtype), np.moveaxis(logs, 1, axis)
        cases = [
            (log_softmax(x, axis=axis), logs),
            (logsumexp(x, axis=axis), [two, -inf, inf, nan, -m, m, m]),
            (entropy(x, axis=axis), [two, nan, nan, nan, three, three, 0]),
        ]
        expect(log_domain, cases)

    work = [(dtype, 3, 1) for dtype in FLOATS]
    work += [("f32", 1025, 1), ("bf16", 20000, 1), ("f32", 200, 0)]
    in_parallel(lambda each: check(*each), work)


def test_special_rows_of_kl():
    m = LARGEST["f32"]
    table = [
        ([-inf, 0, 0], [0, 0, 0], log(1.5)),
        ([-inf, 0, 0], [-inf, 5, 5], 0),
        ([0, 0, 0], [-inf, 0, 0], inf),
        ([-inf] * 3, [0, 0, 0], nan),
        ([0, 0, 0], [-inf] * 3, nan),
        ([1, inf, 2], [0, 0, 0], nan),
        ([0, 0, 0], [1, inf, 2], nan),
        ([0, nan, 0], [0, 0, 0], nan),
        ([-inf, 0, 0], [nan, 0, 0], nan),
        ([-inf, 0, 0], [inf, 0, 0], nan),
        ([m] * 3, [-m] * 3, 0),
        ([m, -m, 0], [0, 0, 0], log(3)),
        ([1e8, 1e8, -inf], [-1e8] * 3, log(1.5)),
    ]
    p, q, exact = zip(*table, strict=True)
    pairs = [(given(spread(p, width)), given(spread(q, width))) for width in (3, 1025, 20000)]
    expect(terms(1 + 2 * log(3)), [(kl_divergence(*pair), exact) for pair in pairs])


def test_a_score_far_below_its_maximum_counts_in_full_in_kl():
    p, q = given([[0, 0]]), given([[0, -1000]])
    expect(terms(501), [(kl_divergence(p, q), [500 - log(2)])])


def test_large_logits():
    x = given([[1000, 1001, 1002], [1e8, 1e8, -inf], [-1e30] * 3])
    total = log(1 + np.exp(-1) + np.exp(-2))
    logs = [np.array([-2, -1, 0]) - total, [-log(2), -log(2), -inf], [-log(3)] * 3]
    cases = [
        (log_softmax(x), logs),
        (logsumexp(x), [1002 + total, 1e8, -1e30]),
        (entropy(x), [0.8323956, log(2), log(3)]),
    ]
    expect(log_domain, cases)


def test_sums_are_not_in_f16():
    zeros, low = given(np.zeros((1, 70000)), "f16"), given(np.full((2, 4096), -100), "f16")
    cases = [(logsumexp(zeros), 11.15625), (entropy(zeros, out="f32"), log(70000))]
    expect(log_domain, [*cases, (log_softmax(low), -log(4096))])


def test_whole_blocks_of_minus_infinity():
    row = np.full((1, 100000), -inf)
    row[0, 50000] = 10
    x = given(row)
    cases = [(log_softmax(x), row - 10), (logsumexp(x), 10), (entropy(x), 0)]
    expect(log_domain, [*cases, (kl_divergence(x, given(row - 3)), 0)])


def test_rising_rows():
    rows = rising(60000)
    for dtype in ("f32", "f64"):
        expect(log_domain, get_cases(given(rows, dtype))[1:])
    for other in (0, 1):
        check_kl(given(rows[:2]), given(rows[[1, 3] if other else [3, 0]]))


run_tests(globals())
