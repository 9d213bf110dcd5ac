# RUN: %python %s

# A label or an index out of range is an error that names it. A failure on a GPU ends the context,
# so server.py gives the next command a new process.

import numpy as np
import ops
from builder import apply, evaluate, given
from harness import DEVICE, assert_fails, run, run_tests
from numpy.testing import assert_array_equal
from samples import labels, logits, uniform


def refuse(value, what, bad, high, *flags):
    """The reference words it as the device does."""
    message = f"{what} out of range: {bad} is not in [0, {high})"
    for device in (DEVICE, "reference"):
        assert_fails(message, evaluate, [value], *flags, device=device, check=False)


def with_bad_label(shape, bad, place=-1, **options):
    y = labels(shape, **options)
    y.stored.flat[place] = bad
    return y


def test_labels_of_any_size():
    # Cut to 32 bits, the last two would be the label 1 and the ignored one.
    for bad in (3, -1, -(2**63), 2**63 - 1, 2**32 + 1, 2**32 - 100):
        y = given([2, -100, bad, 0], "i64")
        refuse(ops.cross_entropy(logits((4, 3)), y), "label", bad, 3)


def test_only_the_chosen_label_is_ignored():
    y = given([0, 7, -100], "i32")
    refuse(ops.cross_entropy(logits((3, 3)), y, ignore_index=7), "label", -100, 3)


def test_every_op_with_labels():
    shape = (5, 40)
    x, y = logits(shape, dynamic=[0, 1]), with_bad_label(shape, 40, dynamic=[0])
    options = {"weight": uniform((40,), 0.2, 2), "label_smoothing": 0.1}
    for value in (
        ops.cross_entropy(x, y, reduction="none", **options),
        ops.cross_entropy_backward(x, y, given(2), **options),
        *ops.cross_entropy_with_grad(x, y, reduction="sum"),
    ):
        refuse(value, "label", 40, 40)


def test_any_row_of_any_layout():
    """Short rows share a vector or a warp, and a long one is split over tasks or blocks."""
    cases = [((67, 5), -1, 66), ((67, 5), -1, 19), ((2, 21, 64), 1, 77), ((2, 70000), -1, 1)]
    for shape, axis, place in cases:
        x, y = logits(shape, axis=axis), with_bad_label(shape, -7, place, axis=axis)
        loss = ops.cross_entropy(x, y, axis=axis, reduction="none")
        refuse(loss, "label", -7, shape[axis])


def test_rows_of_no_classes():
    for dynamic in ([], [1]):
        x, y = given(np.zeros((2, 0)), dynamic=dynamic), given([-100, 0], "i64")
        refuse(ops.cross_entropy(x, y, reduction="none"), "label", 0, 0)
        refuse(ops.cross_entropy_backward(x, y, given(1), reduction="sum"), "label", 0, 0)


def test_fusion_keeps_the_check():
    x, y = logits((4, 9)), with_bad_label((4, 9), 9)
    loss = apply("math.sqrt", ops.cross_entropy(x * x, y, reduction="none"))
    refuse(loss, "label", 9, 9)
    refuse(loss, "label", 9, 9, "--skip=stabilize,fuse-online")
    refuse(ops.softmax(ops.cross_entropy_with_grad(x, y)[1]), "label", 9, 9)


def test_the_indices_of_topk():
    x, values = logits((2, 6)), uniform((2, 3), 0, 1)
    for bad, dtype in ((6, "i32"), (-1, "i64")):
        indices = given([[0, 5, 2], [1, bad, 3]], dtype)
        refuse(ops.topk_backward(x, values, indices, values), "index", bad, 6)


# The checked program has no axes. Fused into the sum, its index would vary along the row.
POINTWISE = """func.func @f(%i: tensor<2x20xi64>, %n: tensor<i64>) -> tensor<2xf32> {
  %all = tensor.empty() : tensor<2x20xf32>
  %x = softmax.rows axes [] ins(%i, %n : tensor<2x20xi64>, tensor<i64>)
      outs(%all : tensor<2x20xf32>) {
  ^bb0(%given: i64, %size: i64):
    %index = arith.index_cast %given : i64 to index
    %high = arith.index_cast %size : i64 to index
    %zero = arith.constant 0 : index
    %low = arith.subi %zero, %high : index
    softmax.check_index "100% of a token" %index from %low below %high
    %real = arith.sitofp %given : i64 to f32
    softmax.yield %real : f32
  }
  %each = tensor.empty() : tensor<2xf32>
  %y = softmax.rows axis 1 ins(%x : tensor<2x20xf32>) outs(%each : tensor<2xf32>) {
  ^bb0(%s: f32):
    %sum = softmax.sum %s : f32
    softmax.yield %sum : f32
  }
  return %y : tensor<2xf32>
}"""


def test_a_written_check_with_both_bounds():
    indices, size = np.arange(-20, 20).reshape(2, 20), np.array(20)
    assert_array_equal(run(POINTWISE, [indices, size])[0], indices.sum(1))
    for bad in (-21, 20):
        indices[1, 17] = bad
        message = f"100% of a token out of range: {bad} is not in [-20, 20)"
        for device in (DEVICE, "reference"):
            assert_fails(message, run, POINTWISE, [indices, size], device=device, check=False)


AFTER_A_SWEEP = """func.func @f(%x: tensor<2x300xf32>) -> tensor<2xf32> {
  %each = tensor.empty() : tensor<2xf32>
  %y = softmax.rows axis 1 ins(%x : tensor<2x300xf32>) outs(%each : tensor<2xf32>) {
  ^bb0(%s: f32):
    %sum = softmax.sum %s : f32
    %whole = arith.fptosi %sum : f32 to i64
    %count = arith.index_cast %whole : i64 to index
    %width = softmax.size 1
    softmax.check_index "count" %count below %width
    %max = softmax.max %s : f32
    softmax.yield %max : f32
  }
  return %y : tensor<2xf32>
}"""


def test_a_check_of_what_nothing_else_uses():
    x = np.ones((2, 300), "f4")
    x[0, 0] = 0
    message = "count out of range: 300 is not in [0, 300)"
    assert_fails(message, run, AFTER_A_SWEEP, [x], check=False)
    x[1, 0] = 0
    assert_array_equal(run(AFTER_A_SWEEP, [x])[0], [1, 1])


run_tests(globals())
