# RUN: %python %s

# Plain softmax against the reference, and against the values in docs/numerics.md.

import numpy as np
from harness import FLOATS, LARGEST, Softmax, in_parallel, peaked, run_tests, softmax
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

RELATIVE = {"f16": 1e-3, "bf16": 8e-3, "f32": 1e-5, "f64": 1e-13}


def test_short_rows():
    x = peaked((37, 16))
    exact = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    *_, y32, y64 = softmax([Softmax(x, dtype) for dtype in FLOATS])
    assert_allclose(y32, exact, rtol=1e-5)
    assert_allclose(y64, exact, rtol=1e-13)


def test_both_sides_of_every_power_of_two():
    """Vectors, warps, blocks and clusters all end on one."""
    widths = sorted({2**k + d for k in range(16) for d in (-1, 0, 1)} - {0})

    def check(dtype):
        step = 1 if dtype in ("bf16", "f32") else 4
        softmax([Softmax(peaked((67 if w < 300 else 3, w)), dtype) for w in widths[::step]])

    in_parallel(check, FLOATS)


def test_dynamic_shapes():
    shapes = [(1, 1), (70, 3), (130, 16), (33, 197), (5, 1024), (3, 1500), (2, 50257), (600, 4100)]
    cases = [Softmax(peaked(s), d, dynamic=True) for s in shapes for d in ("bf16", "f32")]
    cases += [Softmax(peaked((4, 777)), d, dynamic=True) for d in ("f16", "f64")]
    cases += [Softmax(peaked(s, 1), "bf16", 1, dynamic=True) for s in [(2, 21, 64), (3, 300, 5)]]
    in_parallel(lambda case: softmax([case]), cases)


def test_long_rows():
    shapes = [(3, 50257), (1, 128256), (2, 262145), (1, 1048589)]
    softmax([Softmax(peaked(s), d) for s in shapes for d in ("bf16", "f32")])


def test_every_rank_and_axis():
    shapes = [(), (9,), (6, 40), (3, 21, 48), (2, 150, 7), (2, 3, 4, 5, 8), (1, 33, 1), (2100, 16)]
    cases = [
        Softmax(peaked(shape, axis), dtype, axis)
        for shape in shapes
        for axis in range(max(len(shape), 1))
        for dtype in ("bf16", "f32")
    ]
    assert softmax([*cases, Softmax(peaked((4, 5, 6)), "f64", -2)])[0] == 1


def test_other_output_types():
    pairs = [(a, b) for a in FLOATS for b in FLOATS if a != b]
    softmax([Softmax(peaked((9, w)), a, out=b) for a, b in pairs for w in (27, 1024, 1501)])


def test_empty_tensors():
    shapes = [(0, 16), (4, 0), (0, 0), (3, 0, 8), (3, 8, 0)]
    cases = [Softmax(np.zeros(s), axis=1, dynamic=d) for s in shapes for d in (False, True)]
    results = softmax(cases, "--explain")
    assert [y.shape for y in results] == [case.x.shape for case in cases]
    assert "launch" not in results.printed


def test_special_rows():
    """Each at several widths, padded with -inf, and between rows that it must not disturb."""

    def check(dtype):
        m, third = LARGEST[dtype], 1 / 3
        table = [
            ([-inf, 0, 0], [0, 0.5, 0.5]),
            ([-inf, -inf, -inf], [nan] * 3),
            ([1, inf, 2], [nan] * 3),
            ([1, 2, nan], [nan] * 3),
            ([-m, -m, -m], [third] * 3),
            ([m, m, m], [third] * 3),
            ([m, -m, 0], [1, 0, 0]),
        ]
        cases, wanted = [], []
        for width in (3, 16, 200, 1025, 40000):
            x, y = np.full((len(table), width), -inf), np.zeros((len(table), width))
            for n, (row, result) in enumerate(table):
                x[n, [0, width // 2, -1]] = row
                y[n] = nan if np.isnan(result[0]) else 0
                y[n, [0, width // 2, -1]] = result
            cases += [Softmax(x, dtype), Softmax(x.T, dtype, axis=0)]
            wanted += [y, y.T]
        for found, expected in zip(softmax(cases), wanted, strict=True):
            assert_allclose(found, expected, rtol=RELATIVE[dtype], atol=0)

    in_parallel(check, FLOATS)


def test_no_overflow():
    big, half = softmax([Softmax([[1000, 1001, 1002]]), Softmax([[10, 20, 80]], "f16")])
    assert_allclose(big, [[0.09003057, 0.24472847, 0.66524096]], rtol=1e-6)
    assert_array_equal(half, [[0, 0, 1]])


def test_sums_are_not_in_f16():
    zeros, low = np.zeros((1, 70000)), np.full((2, 4096), -100)
    long, negative = softmax([Softmax(zeros, "f16", out="f32"), Softmax(low, "f16")])
    assert_allclose(long, 1 / 70000, rtol=1e-6)
    assert_array_equal(negative, 1 / 4096)


def test_the_maximum_shifts_to_exactly_zero():
    rows = [[value] * 2 for value in (1e10, -1e9, -1e30, -LARGEST["f32"])]
    assert_array_equal(softmax([Softmax(rows)])[0], 0.5)


def test_whole_blocks_of_minus_infinity():
    x = np.full((2, 100000), -inf)
    x[:, 50000] = 10
    for y in softmax([Softmax(x, dtype) for dtype in FLOATS]):
        assert_array_equal(y, x > 0)


def test_slowly_rising_and_falling_rows():
    ramp = np.linspace(0, 30, 300000)
    softmax([Softmax(np.stack([ramp, ramp[::-1], ramp / 1000]), d) for d in ("f32", "f64")])


def test_many_tiny_terms_after_a_large_one():
    x = np.full((1, 200000), -17.0)
    x[0, 0] = 0
    assert_allclose(softmax([Softmax(x)])[0][0, 0], 1 / (1 + 199999 * np.exp(-17)), rtol=4e-6)


def test_a_row_is_normalized_as_a_whole():
    assert_array_equal(softmax([Softmax(np.zeros((1, 4)))])[0], 0.25)


def test_the_same_bits_every_time():
    softmax([Softmax(peaked((1024, 1024)))], "--internal-repeat=100")


run_tests(globals())
