# RUN: %python %s

# The options of softmax and log_softmax: temperature, several axes and zero_masked_rows.

import formulas
import numpy as np
from builder import given
from expect import exactly, expect, log_domain, probability
from harness import FLOATS, LARGEST, run_tests
from numpy import inf, log, nan
from ops import log_softmax, log_softmax_backward, softmax, softmax_backward, topk, topk_backward
from samples import get_special_rows, logits, spread, uniform


def check(x, temperature, divisor, axis=-1):
    options = {"axis": axis, "temperature": temperature}
    scores = x.array / divisor
    expect(probability, [(softmax(x, **options), formulas.softmax(scores, axis))])
    expect(log_domain, [(log_softmax(x, **options), formulas.log_softmax(scores, axis))])


def test_constant():
    for dtype, temperature in zip(FLOATS, (2, 0.7, 0.7, 1.3), strict=True):
        check(logits((9, 197), dtype), temperature, temperature)


def test_scalar():
    for dtype, shape in [("f32", (37, 16)), ("bf16", (2, 50257))]:
        temperature = given(0.75, dtype)
        check(logits(shape, dtype), temperature, 0.75)


def test_per_row():
    for dtype, shape in [("f32", (70, 3)), ("f16", (5, 1501)), ("f64", (3, 9000))]:
        temperature = uniform(shape[:1], 0.5, 3)
        check(logits(shape, dtype), temperature, temperature.array[:, None])


def test_per_row_along_other_axes():
    kept, dropped = uniform((2, 1, 48), 0.5, 3), uniform((3,), 0.5, 3)
    check(logits((2, 21, 48), axis=1), kept, kept.array, axis=1)
    check(logits((4, 3, 50)), dropped, dropped.array[:, None], axis=(0, 2))


def test_dynamic_shapes():
    x, temperature = logits((5, 700), dynamic=[0, 1]), uniform((5,), 0.5, 3, dynamic=[0])
    exact = formulas.softmax(x.array / temperature.array[:, None])
    expect(probability, [(softmax(x, temperature=temperature), exact)])


def test_negative():
    x, mixed = logits((4, 200)), given([-2, 0.5, -0.75, 1])
    check(x, -1.5, -1.5)
    check(x, mixed, mixed.array[:, None])


def test_zero_gives_the_maxima_equal_shares():
    m = LARGEST["f32"]
    rows = [[1, 3, 2], [5, -inf, 5], [0, 0, 0], [-m, -m, -inf], [m, -m, 0], [-inf] * 3, [1, nan, 2]]
    shares = [[0, 1, 0], [0.5, 0, 0.5], [1 / 3] * 3, [0.5, 0.5, 0], [1, 0, 0], *[[nan] * 3] * 2]
    for width, zero in [(3, 0), (3, given(0)), (1025, given(np.zeros(7))), (20000, given(0))]:
        x, exact = given(spread(rows, width)), spread(shares, width, 0)
        expect(probability, [(softmax(x, temperature=zero), exact)])
        with np.errstate(divide="ignore"):
            expect(log_domain, [(log_softmax(x, temperature=zero), log(exact))])


def test_gradients_at_zero_are_their_limits():
    x, dy = given([[1, 3, 2], [5, -inf, 0]]), given([[1, 2, 4], [3, 0, 0]])
    for zero in (0, given(0)):
        y, log_y = softmax(x, temperature=zero), log_softmax(x, temperature=zero)
        top = topk(x, 3, temperature=zero)
        cases = [
            (softmax_backward(y, dy, temperature=zero), 0),
            (topk_backward(x, *top, dy, temperature=zero), 0),
            (log_softmax_backward(log_y, dy, temperature=zero), [[inf, -inf, inf], [0, 0, 0]]),
        ]
        expect(probability, cases)


def test_the_maximum_is_subtracted_before_the_division():
    m = LARGEST["f32"]
    x = given([[m, m, 0], [-m, -m, -m], [1e10, 0, 1e10], [m, -m, 0]])
    exact = [[0.5, 0.5, 0], [1 / 3] * 3, [0.5, 0, 0.5], [1, 0, 0]]
    temperatures = [0.3, 1e-30, 1e-300, given(1e-3), given(1e-42), given([1e-38, 1e30, 3, 1e30])]
    expect(probability, [(softmax(x, temperature=each), exact) for each in temperatures])


def test_a_high_temperature_keeps_a_mask():
    x, hot = given(spread([[1, -inf, 2]], 200)), given(LARGEST["f32"])
    expect(probability, [(softmax(x, temperature=hot), spread([[0.5, 0, 0.5]], 200, 0))])


def test_zero_masked_rows_changes_no_other_row():
    shares = [[0, 0.5, 0.5], [0] * 3, *[[nan] * 3] * 2, *[[1 / 3] * 3] * 2, [1, 0, 0]]
    cases = []
    for dtype, width in [*((dtype, 3) for dtype in FLOATS), ("f32", 1025), ("bf16", 20000)]:
        x = given(spread(get_special_rows(dtype), width), dtype)
        cases.append((softmax(x, zero_masked_rows=True), spread(shares, width, 0)))
    x, exact = given(spread(get_special_rows("f32"), 200).T), spread(shares, 200, 0).T
    for temperature in (None, 0.5, given(0)):
        cases.append((softmax(x, axis=0, temperature=temperature, zero_masked_rows=True), exact))
    expect(probability, cases)


def test_empty_tensors():
    shapes = [(0, 16), (4, 0)]
    inputs = [(given(np.zeros(shape)), given(np.ones(shape[0]))) for shape in shapes]
    expect(
        exactly, [(softmax(x, temperature=t, zero_masked_rows=True), x.array) for x, t in inputs]
    )


run_tests(globals())
