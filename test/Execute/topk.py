# RUN: %python %s

# Softmax fused with top-k.

import formulas
import numpy as np
from builder import evaluate, given
from expect import assert_fused, assert_within, count_launches, probability
from harness import FLOATS, in_parallel, run_tests
from numpy import inf, nan
from numpy.testing import assert_array_equal
from ops import topk
from samples import LONG, SHAPES, get_places, get_special_rows, logits, rising, spread, uniform


def expect_top(top, shares, places, *flags):
    values, indices = results = evaluate(top, *flags)
    assert_array_equal(indices, places, top[0].lines[-1])
    assert_within(probability, values, shares, top[0].dtype, top[0].lines[-1])
    return results


def check(x, k, axis=-1, divisor=1, **options):
    return expect_top(topk(x, k, axis, **options), *formulas.topk(x.array / divisor, k, axis))


def test_widths():
    """bf16 has so few values that the long rows are full of ties."""
    work = zip([*SHAPES, LONG], 4 * ["f32", "bf16"], (1, 3, 2, 8, 5, 64, 50, 8), strict=True)
    in_parallel(lambda w: check(logits(*w[:2]), w[2], out="f32"), work)


def test_every_type():
    for dtype, indices in zip(FLOATS, 2 * ["i32", "i64"], strict=True):
        check(logits((5, 333), dtype), 4, indices=indices)


def test_every_element_of_a_row():
    for width in (8, 33, 64):
        check(logits((6, width)), width)


def test_other_axes():
    for shape, axis in [((90,), 0), ((150, 12), 0), ((2, 21, 48), -2)]:
        check(logits(shape, axis=axis), 3, axis)


def test_dynamic_shapes():
    check(logits((9, 200), "bf16", dynamic=[0]), 8)
    check(logits((3, 1500), dynamic=[0, 1]), 2)


def test_zero_rows():
    results = evaluate(topk(given(np.zeros((0, 16))), 4), "--explain")
    assert [each.shape for each in results] == [(0, 4)] * 2
    assert count_launches(results) == 0


def test_temperature():
    x, each = logits((4, 1501)), uniform((4,), 0.5, 3)
    check(x, 4, divisor=0.7, temperature=0.7)
    check(x, 4, divisor=2, temperature=given(2))
    check(x, 4, divisor=each.array[:, None], temperature=each)


def test_a_negative_temperature_reverses_the_order():
    x, mixed = logits((3, 200)), given([-2, 2, -0.5])
    check(x, 4, divisor=-1.5, temperature=-1.5)
    check(x, 4, divisor=mixed.array[:, None], temperature=mixed)


def test_a_temperature_of_zero():
    expect_top(topk(given([[1, 7, 2, 7]]), 2, temperature=0), [[0.5, 0.5]], [[1, 3]])


def test_the_order_is_that_of_the_logits():
    """Rounded probabilities tie, where they underflow and where a temperature flattens them."""
    expect_top(topk(given([[-5000, 0, -3000, -4000]]), 3), [[1, 0, 0]], [[1, 2, 3]])
    top = topk(given([[1e-10, 3e-10, 2e-10, 0]]), 3, temperature=given(1e38))
    expect_top(top, 0.25, [[1, 2, 0]])


def test_ties_go_to_the_lower_index():
    for width, k in [(16, 4), (1501, 64), (50257, 8)]:
        signed_zeros = np.resize([-0.0, 0.0], width)
        check(given([np.full(width, 3), signed_zeros, np.arange(width) % 7]), k)


def test_all_of_the_largest_in_one_place():
    """Side by side they meet in one thread's vectors, and at these strides in its later ones."""
    x = np.zeros((4, 40000))
    for row, stride in zip(x, (1, 8, 1024, 2048), strict=True):
        row[77::stride][:16] = np.random.default_rng(stride).permutation(16) + 1
    check(given(x, "bf16"), 16, out="f32")


def test_rising_rows():
    check(given(rising(60000)), 8)


def test_special_rows():
    shares = [[0.5, 0.5], *[[nan] * 2] * 3, *[[1 / 3] * 2] * 2, [1, 0]]
    for dtype, width in [*((dtype, 3) for dtype in FLOATS), ("f32", 1025), ("bf16", 20000)]:
        a, b, c = get_places(width)
        places = [[b, c], [0, 1], [b, c], [c, a], [a, b], [a, b], [a, c]]
        expect_top(topk(given(spread(get_special_rows(dtype), width), dtype), 2), shares, places)


def test_masked_elements_fill_the_list():
    row = np.full((1, 100000), -inf)
    row[0, 50000] = 10
    expect_top(topk(given(row), 3), [[1, 0, 0]], [[50000, 0, 1]])


def test_one_launch_and_no_intermediate():
    x = logits((24, 1000), "bf16")
    assert_fused(expect_top(topk(x, 8), *formulas.topk(x.array, 8), "--explain"), x.array)


run_tests(globals())
