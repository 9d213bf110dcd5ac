# REQUIRES: cpu
# RUN: %python %s

# Where the CPU's loops change course: the ends of vectors, stretches, groups of rows and parts.

import family
import numpy as np
import ops
from builder import apply, cast, evaluate, generic, given
from harness import Softmax, in_parallel, peaked, run_tests, softmax
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from samples import labels, logits

# Rows and widths on both sides of each limit.
SHAPES = [(rows, width) for rows in (3, 4, 17) for width in (1, 15, 17, 64, 65)]
SHAPES += [(2, 1024), (2, 1025), (2, 1040), (1, 16383), (15, 16385), (16, 16385)]


def lay_out(*layouts):
    return [f"--internal-layout={layout}" for layout in layouts]


def test_every_end():
    shapes = [(shape, 1) for shape in SHAPES] + [((65, 33), 0), ((1100, 19), 0)]
    for dynamic in (False, True):
        softmax([Softmax(peaked(s, axis), axis=axis, dynamic=dynamic) for s, axis in shapes])


def test_in_place_where_vectors_overlap():
    def check(shape, dtype):
        softmax([Softmax(peaked(shape), dtype, dynamic=True)], "--internal-in-place")

    work = [((2, 29), "f32"), ((2, 1050), "f64"), ((1, 20001), "bf16"), ((21, 7), "f16")]
    in_parallel(lambda each: check(*each), work)


def test_transposing_elements_of_every_size():
    for dtype in ("f16", "f32", "f64"):
        x = logits((23, 14), dtype)
        mask = given(peaked((23, 14), seed=1) > 0, "i1")
        body = f"%n = arith.cmpf olt, %a, %a : {dtype}\n%r = arith.xori %n, %b : i1"
        copied = generic(body, ops.softmax(x), (mask, "i, j"), out="i1")
        results = evaluate([ops.softmax(x), copied], *lay_out("15,1+1", "dense", "17,1"))
        assert_array_equal(results[1], mask.array)


def test_a_dynamic_shape_follows_the_strides():
    for layouts in [("1,40", "dense"), ("dense", "1,40"), ("-1,-40", "2,80"), ("0,1", "dense")]:
        x = np.tile(peaked((1, 90)), (40, 1)) if layouts[0] == "0,1" else peaked((40, 90))
        softmax([Softmax(x, dynamic=True)], *lay_out(*layouts))


def test_row_dimensions_that_join_and_that_do_not():
    for shape, layout in [((9, 2, 5), "dense"), ((9, 1, 5), "7,99,1"), ((9, 2, 5), "15,5,1")]:
        x = logits(shape, dynamic=(0, 1, 2))
        temperature = given(np.linspace(0.5, 2, 9).reshape(9, 1, 1).repeat(shape[1], 1))
        evaluate([ops.softmax(x, temperature=temperature), ops.entropy(x)], *lay_out(layout))


def test_several_axes_with_gaps():
    for dynamic in ((), (0, 1, 2)):
        x = logits((5, 70, 19), dynamic=dynamic)
        values = [ops.softmax(x, axis=[1, 2]), ops.softmax(x, axis=[0, 1])]
        evaluate(values, *lay_out("1500,21,1", "1400,20,1", "1500,21,1"))


def test_the_family_on_split_rows():
    shapes = [(1, 16500, 1), (1, 1100, 5)]
    in_parallel(lambda shape: evaluate(family.get_separable(shape)), shapes)


def test_a_split_row_reads_its_label_before_any_part_stores():
    x, chosen = logits((2, 30000)), labels((2, 30000))
    loss, gradient = ops.cross_entropy_with_grad(x, chosen, reduction="none")
    evaluate([gradient, loss], "--internal-in-place")


def test_the_workspace_holds_the_parts_for_any_strides():
    """Its size is found before the strides, which decide here that rows are split."""
    printed = softmax([Softmax(peaked((1100, 19), 0), axis=0, dynamic=True)], "--explain").printed
    assert "workspace: 8192 bytes" in printed, printed


def test_terms_that_a_plain_sum_would_round_away():
    """Each is just under half a unit in the last place of the 1 that they are added to."""
    for shape, axis in [((1, 1024), 1), ((64, 16), 0)]:
        x = np.full(shape, np.log(2**-24) - 0.01)
        x[0, 0] = 0
        softmax([Softmax(x, axis=axis)])


def test_exponentials_over_their_whole_range():
    for dtype, limit, tolerance in [("f32", 110, 3e-7), ("f64", 760, 1e-15)]:
        numbers = np.append(np.linspace(-limit, limit, 4001), [inf, -inf, nan])
        x = given(numbers.reshape(-1, 1), dtype)
        # The softmax of one element is 1. It makes the exponential part of a row program.
        one = ops.softmax(given(np.zeros(x.sizes), dtype))
        shifts = given(np.stack([-abs(numbers), np.zeros_like(numbers)], 1), dtype)
        found, _ = evaluate([apply("math.exp", x * one), ops.softmax(shifts)])
        with np.errstate(over="ignore"):
            wanted = given(np.exp(x.array), dtype).array
        assert_allclose(found, wanted, tolerance, np.finfo(x.stored.dtype).tiny)


def test_rounding_to_bf16():
    """Ties go to even, and from f64 a value just past a tie is not rounded twice."""
    tie, odd_tie = 1 + 2**-8, 1 + 3 * 2**-8
    for dtype, nudge in [("f32", 2**-23), ("f64", 2**-40)]:
        x = given([[tie], [odd_tie], [tie + nudge], [-odd_tie + nudge], [3.4e38], [nan]], dtype)
        one = ops.softmax(given(np.zeros(x.sizes), dtype))
        (found,) = evaluate([cast("arith.truncf", x * one, "bf16")], check=False)
        assert_array_equal(found.flat, [1, 1 + 2**-6, 1 + 2**-7, -1 - 2**-7, inf, nan])


run_tests(globals())
