# RUN: %python %s

# Ops that are not ours, against NumPy. softmax-run also compares with the reference.

import math

import numpy as np
from harness import assert_fails, run, run_tests
from numpy.testing import assert_allclose, assert_array_equal

PRELUDE = """
!v = tensor<?xf32>
!m = tensor<?x?xf32>
#id = affine_map<(i) -> (i)>
#each = {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
"""
CONSTANTS = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%zero = arith.constant 0.0 : f32
"""


def function(signature, body):
    return f"{PRELUDE}func.func @f{signature} {{{CONSTANTS}{body}\n}}"


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 1, shape).astype("f4")


def softmax(x):
    e = np.exp(x.astype("f8"))
    return e / e.sum(-1, keepdims=True)


def assert_refused(source, inputs, message, *flags):
    assert_fails(message, run, source, inputs, *flags, check=False)


MATMUL = function(
    "(%a: !m, %b: !m) -> !m",
    """%m = tensor.dim %a, %c0 : !m
    %n = tensor.dim %b, %c1 : !m
    %p = softmax.softmax %a axis 1 : !m -> !m
    %e = tensor.empty(%m, %n) : !m
    %z = linalg.fill ins(%zero : f32) outs(%e : !m) -> !m
    %c = linalg.matmul ins(%p, %b : !m, !m) outs(%z : !m) -> !m
    %y = softmax.softmax %c axis 1 : !m -> !m
    return %y : !m""",
)


def test_a_matmul_between_row_programs():
    for m, k, n in [(19, 7, 33), (0, 3, 2), (2, 0, 3)]:
        a, b = normal(m, k), normal(k, n)
        assert_allclose(run(MATMUL, [a, b])[0], softmax(softmax(a) @ b), 1e-5)


def test_strides_and_explanation():
    a, b = normal(2, 3), normal(3, 2)
    layouts = [f"--internal-layout={each}" for each in ("1,2", "-5,2+1", "1,3")]
    results = run(MATMUL, [a, b], "--explain", *layouts)
    assert_allclose(results[0], softmax(softmax(a) @ b), 1e-5)
    assert "linalg.matmul goes through upstream's lowering" in results.printed
    assert "ours: 2 row programs; upstream's: 2 ops" in results.printed


def test_sizes_are_checked():
    assert_refused(MATMUL, [normal(2, 3), normal(4, 2)], "input 1: expected size 3 in dimension 0")
    source = function(
        "(%x: !v) -> tensor<3xf32>",
        """%n = tensor.dim %x, %c0 : !v
        %several = arith.cmpi sgt, %n, %c1 : index
        cf.assert %several, "needs 100% more"
        %y = tensor.extract_slice %x[1] [3] [2] : !v to tensor<3xf32>
        return %y : tensor<3xf32>""",
    )
    assert_array_equal(run(source, [normal(6)])[0], normal(6)[1::2])
    assert_refused(source, [normal(1)], "needs 100% more")
    assert_refused(source, [normal(5)], "the slice is out of bounds")


def test_a_destination_that_is_still_needed():
    source = function(
        "(%x: !v) -> (!v, !v, !v)",
        """%a = arith.negf %x : !v
        %b = linalg.generic #each ins(%x : !v) outs(%a : !v) {
        ^bb0(%s: f32, %t: f32):
          %p = arith.mulf %s, %t : f32
          linalg.yield %p : f32
        } -> !v
        %c = tensor.insert %zero into %b[%c1] : !v
        %d = softmax.rows axis 0 ins(%b : !v) outs(%a : !v) {
        ^bb0(%s: f32):
          %m = softmax.max %s : f32
          softmax.yield %m : f32
        }
        return %a, %c, %d : !v, !v, !v""",
    )
    found = run(source, [np.array([2, 3, 4], "f4")], results=3)
    assert_array_equal(found, [[-2, -3, -4], [-4, 0, -16], [-4, -4, -4]])


def test_argmax_with_the_reduction_outermost():
    source = function(
        "(%x: tensor<5x3xf32>) -> (tensor<3xf32>, tensor<3xi64>)",
        """%low = arith.constant dense<0xFF800000> : tensor<3xf32>
        %none = arith.constant dense<-1> : tensor<3xindex>
        %m, %i = linalg.generic {iterator_types = ["reduction", "parallel"], indexing_maps = [
            affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j)>]}
            ins(%x : tensor<5x3xf32>) outs(%low, %none : tensor<3xf32>, tensor<3xindex>) {
        ^bb0(%s: f32, %best: f32, %at: index):
          %here = linalg.index 0 : index
          %better = arith.cmpf ogt, %s, %best : f32
          %r:2 = scf.if %better -> (f32, index) {
            scf.yield %s, %here : f32, index
          } else {
            scf.yield %best, %at : f32, index
          }
          linalg.yield %r#0, %r#1 : f32, index
        } -> (tensor<3xf32>, tensor<3xindex>)
        %j = arith.index_cast %i : tensor<3xindex> to tensor<3xi64>
        return %m, %j : tensor<3xf32>, tensor<3xi64>""",
    )
    x = normal(5, 3)
    assert_array_equal(run(source, [x], results=2), [x.max(0), x.argmax(0)])


def test_a_window_on_a_grid_of_several_blocks():
    source = function(
        "(%x: !v, %w: !v) -> tensor<300xf32>",
        """%one = arith.constant dense<1.0> : tensor<300xf32>
        %y = linalg.conv_1d ins(%x, %w : !v, !v) outs(%one : tensor<300xf32>) -> tensor<300xf32>
        return %y : tensor<300xf32>""",
    )
    x, w = normal(302), normal(3)
    assert_allclose(run(source, [x, w])[0], 1 + np.correlate(x, w), atol=2e-6)
    assert_refused(source, [x, normal(4)], "an operand is too small for the loops")


def test_a_long_sum_does_not_stall():
    source = function(
        "(%x: tensor<?xf16>) -> tensor<f16>",
        """%z = arith.constant dense<0.0> : tensor<f16>
        %y = linalg.reduce { arith.addf } ins(%x : tensor<?xf16>) outs(%z : tensor<f16>)
            dimensions = [0]
        return %y : tensor<f16>""",
    )
    assert run(source, [np.ones(5000, "f2")])[0] == 5000


def test_moving_elements():
    source = function(
        "(%x: !m) -> !v",
        """%m = tensor.dim %x, %c0 : !m
        %n = tensor.dim %x, %c1 : !m
        %e = tensor.empty(%n, %m) : !m
        %t = linalg.transpose ins(%x : !m) outs(%e : !m) permutation = [1, 0]
        %a = tensor.collapse_shape %t [[0, 1]] : !m into !v
        %b = tensor.collapse_shape %x [[0, 1]] : !m into !v
        %row = tensor.extract_slice %x[1, 0] [1, %n] [1, 1] : !m to !v
        %c = tensor.insert_slice %row into %a[1] [%n] [2] : !v into !v
        %d = tensor.concat dim(0) %a, %b, %c : (!v, !v, !v) -> !v
        %y = tensor.pad %d low[2] high[%m] {
        ^bb0(%i: index):
          tensor.yield %zero : f32
        } : !v to !v
        return %y : !v""",
    )
    x = normal(3, 4)
    changed = x.T.flatten()
    changed[1:9:2] = x[1]
    expected = np.pad(np.concatenate([x.T.ravel(), x.ravel(), changed]), (2, 3))
    assert_array_equal(run(source, [x], "--internal-layout=1,5")[0], expected)


def test_a_split_into_dynamic_sizes():
    source = function(
        "(%x: !v, %y: !m) -> !m",
        """%shape = shape.shape_of %y : !m -> tensor<2xindex>
        %r = tensor.reshape %x(%shape) : (!v, tensor<2xindex>) -> !m
        %z = arith.addf %r, %y : !m
        return %z : !m""",
    )
    x, y = normal(6), normal(2, 3)
    assert_array_equal(run(source, [x, y], "--internal-layout=-2")[0], x.reshape(2, 3) + y)
    assert_refused(source, [normal(7), y], "size")


def test_slices_of_constants():
    weights = normal(8)
    source = function(
        "(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>)",
        """%w = arith.constant dense_resource<w> : tensor<8xf32>
        %s = tensor.extract_slice %w[1] [3] [2] : tensor<8xf32> to tensor<3xf32>
        %a = linalg.add ins(%s, %x : tensor<3xf32>, tensor<3xf32>) outs(%x : tensor<3xf32>)
            -> tensor<3xf32>
        %b = softmax.softmax %s axis 0 : tensor<3xf32> -> tensor<3xf32>
        return %a, %b : tensor<3xf32>, tensor<3xf32>""",
    )
    blob = f"0x04000000{weights.tobytes().hex()}"
    source += f'{{-# dialect_resources: {{ builtin: {{ w: "{blob}" }} }} #-}}'
    part = weights[1:7:2]
    assert_allclose(run(source, [normal(3)], results=2), [part + normal(3), softmax(part)], 1e-5)


def test_scalars_from_tensors():
    source = function(
        "(%x: !v, %at: tensor<i32>) -> (!v, !v, tensor<2xf32>, !v)",
        """%i = tensor.extract %at[] : tensor<i32>
        %j = arith.index_cast %i : i32 to index
        %s = tensor.extract %x[%j] : !v
        %t = arith.addf %s, %s : f32
        %a = linalg.fill ins(%t : f32) outs(%x : !v) -> !v
        %b = linalg.generic #each ins(%x : !v) outs(%x : !v) {
        ^bb0(%u: f32, %unused: f32):
          %p = arith.mulf %u, %t : f32
          linalg.yield %p : f32
        } -> !v
        %c = tensor.from_elements %s, %t : tensor<2xf32>
        %d = softmax.rows axis 0 ins(%x : !v) outs(%x : !v) {
        ^bb0(%u: f32):
          %p = arith.subf %u, %t : f32
          softmax.yield %p : f32
        }
        return %a, %b, %c, %d : !v, !v, tensor<2xf32>, !v""",
    )
    x = np.array([1, 2, 3], "f4")
    found = run(source, [x, np.array(2, "i4")], results=4)
    assert [each.tolist() for each in found] == [[6, 6, 6], [6, 12, 18], [3, 6], [-5, -4, -3]]


def test_a_gather_checks_its_indices():
    source = function(
        "(%x: !v, %at: tensor<2xi64>) -> tensor<2xf32>",
        """%e = tensor.empty() : tensor<2xf32>
        %y = linalg.generic #each ins(%at : tensor<2xi64>) outs(%e : tensor<2xf32>) {
        ^bb0(%i: i64, %unused: f32):
          %j = arith.index_cast %i : i64 to index
          %s = tensor.extract %x[%j] : !v
          linalg.yield %s : f32
        } -> tensor<2xf32>
        return %y : tensor<2xf32>""",
    )
    x = normal(4)
    assert_array_equal(run(source, [x, np.array([3, 0])])[0], x[[3, 0]])
    for index in (4, -(2**40)):
        message = f"index out of range: {index} is not in [0, 4)"
        assert_refused(source, [x, np.array([0, index])], message)


def test_erf_and_powers():
    source = function(
        "(%x: !v, %y: !v) -> (!v, !v)",
        """%a = math.erf %x : !v
        %b = math.powf %x, %y : !v
        return %a, %b : !v, !v""",
    )
    special = [0, -0.0, 1, -1, 0.5, -2, 3, -3, 2.5, 3.9, 1e-20, 30, np.inf, -np.inf, np.nan]
    x, y = (each.ravel().astype("f4") for each in np.meshgrid(special, special))
    x[:15] = np.linspace(-4.5, 4.5, 15)
    erf, power = run(source, [x, y], results=2)
    assert_allclose(erf, [math.erf(each) for each in x], 2e-7)
    with np.errstate(all="ignore"):
        assert_allclose(power, (x.astype("f8") ** y.astype("f8")).astype("f4"), 2e-7)


def test_tosa_broadcasts_at_run_time():
    source = function(
        "(%x: !m, %y: !m) -> !m",
        """%z = tosa.sub %x, %y : (!m, !m) -> !m
        return %z : !m""",
    )
    for x, y in [(normal(2, 3), normal(1, 3)), (normal(2, 1), normal(2, 4))]:
        assert_array_equal(run(source, [x, y])[0], x - y)
    assert_refused(source, [normal(2, 3), normal(2, 4)], "size")


run_tests(globals())
