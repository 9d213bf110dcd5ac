# RUN: %python %s

# The reference evaluates tensor ops, linalg ops and row programs as written.

import numpy as np
from harness import peaked, run_tests
from numpy import exp, inf, nan
from numpy.testing import assert_allclose
from oracle import Program

X, Y = peaked((3, 5)), peaked((3, 5), seed=1)
MATRIX, ROWS, SIDE = "tensor<3x5xf64>", "tensor<3xf64>", "tensor<3x2xf64>"


def expect(body, inputs, *wanted):
    """`wanted` alternates between a result's type and its value."""
    results = Program(body, inputs, wanted[::2]).evaluate()
    for found, want in zip(results, wanted[1::2], strict=True):
        assert_allclose(found, want, rtol=1e-13, err_msg=body)


def test_elementwise_ops():
    body = f"""%k = tensor.extract %2[] : tensor<f64>
      %ks = tensor.splat %k : {MATRIX}
      %t = math.tanh %0 : {MATRIX}
      %p = arith.mulf %t, %ks : {MATRIX}
      %above = arith.cmpf ogt, %0, %1 : {MATRIX}
      %r0 = arith.select %above, %p, %1 : tensor<3x5xi1>, {MATRIX}
      %no = arith.constant false
      %r1 = arith.select %no, %0, %1 : {MATRIX}
      %n = arith.extui %above : tensor<3x5xi1> to tensor<3x5xi32>
      %r2 = arith.sitofp %n : tensor<3x5xi32> to {MATRIX}"""
    chosen = np.where(X > Y, 3 * np.tanh(X), Y)
    expect(body, [X, Y, 3.0], MATRIX, chosen, MATRIX, Y, MATRIX, X > Y)


def test_an_explicit_truncation_stays():
    body = """%h = arith.truncf %0 : tensor<2xf64> to tensor<2xf16>
      %r0 = arith.extf %h : tensor<2xf16> to tensor<2xf64>
      %s = arith.addf %0, %0 : tensor<2xf64>
      %g = arith.truncf %s : tensor<2xf64> to tensor<2xf16>
      %r1 = arith.extf %g : tensor<2xf16> to tensor<2xf64>"""
    wanted = ("tensor<2xf64>", [np.float16(0.1), 40000], "tensor<2xf64>", [0.2, inf])
    expect(body, [[0.1, 40000]], *wanted)


def test_range_is_kept_between_ops():
    t = "tensor<4xf64>"
    body = f"""%one = arith.constant dense<1.0> : {t}
      %n = arith.negf %0 : {t}
      %e = math.exp %n : {t}
      %d = arith.addf %one, %e : {t}
      %r0 = math.log %d : {t}
      %p = softmax.softmax %0 axis 0 : {t} -> {t}
      %r1 = math.log %p : {t}"""
    x = np.array([0, -1000, -2e4, -1e15])
    expect(body, [x], t, [np.log(2), *-x[1:]], t, x)


def test_named_linalg_ops():
    body = f"""%half = arith.constant 0.5 : f64
      %e = tensor.empty() : {MATRIX}
      %er = tensor.empty() : {ROWS}
      %et = tensor.empty() : tensor<5x3xf64>
      %f = linalg.fill ins(%half : f64) outs(%er : {ROWS}) -> {ROWS}
      %x = linalg.elementwise kind=#linalg.elementwise_kind<exp>
          ins(%0 : {MATRIX}) outs(%e : {MATRIX}) -> {MATRIX}
      %s = linalg.reduce {{arith.addf}} ins(%x : {MATRIX}) outs(%f : {ROWS}) dimensions = [1]
      %b = linalg.broadcast ins(%s : {ROWS}) outs(%e : {MATRIX}) dimensions = [1]
      %q = linalg.map {{arith.divf}} ins(%x, %b : {MATRIX}, {MATRIX}) outs(%e : {MATRIX})
      %a = linalg.add ins(%q, %1 : {MATRIX}, {MATRIX}) outs(%e : {MATRIX}) -> {MATRIX}
      %r0 = linalg.transpose ins(%a : {MATRIX}) outs(%et : tensor<5x3xf64>) permutation = [1, 0]
      %r1 = linalg.matmul ins(%1, %r0 : {MATRIX}, tensor<5x3xf64>) outs(%2 : tensor<3x3xf64>)
          -> tensor<3x3xf64>"""
    want = (exp(X) / (0.5 + exp(X).sum(1, keepdims=True)) + Y).T
    expect(
        body, [X, Y, np.eye(3)], "tensor<5x3xf64>", want, "tensor<3x3xf64>", Y @ want + np.eye(3)
    )


def test_a_generic_op():
    body = f"""%masked = arith.constant 0xFFF0000000000000 : f64
      %scale = arith.constant 2.0 : f64
      %r0, %r1 = linalg.generic {{
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (0, 4 - j)>,
                           affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i)>,
                           affine_map<(i, j) -> (i)>],
          iterator_types = ["parallel", "reduction"]}}
          ins(%0, %1, %scale : {MATRIX}, {MATRIX}, f64) outs(%2, %2 : {ROWS}, {ROWS}) {{
      ^bb0(%x: f64, %bias: f64, %c: f64, %top: f64, %total: f64):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %seen = arith.cmpi ule, %j, %i : index
        %s = math.fma %x, %c, %bias : f64
        %m = arith.select %seen, %s, %masked : f64
        %e = math.exp %m : f64
        %higher = arith.maximumf %top, %m : f64
        %more = arith.addf %e, %total : f64
        linalg.yield %higher, %more : f64, f64
      }} -> ({ROWS}, {ROWS})"""
    s = np.where(np.tri(3, 5), 2 * X + Y[0, ::-1], -inf)
    expect(body, [X, Y, np.zeros(3)], ROWS, s.max(1).clip(0), ROWS, exp(s).sum(1))


def test_sizes_that_disagree_at_run_time():
    t = "tensor<?xf64>"
    shifted = f"""%r0 = linalg.generic {{iterator_types = ["parallel"],
        indexing_maps = [affine_map<(i) -> (i + 1)>, affine_map<(i) -> (i)>]}}
        ins(%0 : {t}) outs(%1 : {t}) {{
      ^bb0(%x: f64, %y: f64):
        linalg.yield %x : f64
      }} -> {t}"""
    extract = f"""%i = arith.constant 2 : index
      %x = tensor.extract %0[%i] : {t}
      %r0 = tensor.splat %x[%i] : {t}"""
    for body, message in [
        (f"%r0 = arith.addf %0, %1 : {t}", "expects operands of one shape, but got 2 and 3"),
        (f"%r0 = linalg.exp ins(%0 : {t}) outs(%1 : {t}) -> {t}", "expects size 2 in dimension 0"),
        (shifted, "expects indices in [0, 2) for operand 0, but got 2"),
        (extract, "expects an index in [0, 2), but got 2"),
    ]:
        assert message in Program(body, [np.ones(2), np.ones(3)], [t], [t, t]).error()


def per_row(body, x, y, parameter):
    """A row program of %x, %y and the row's %c, which yields %a and %b per row."""
    body = f"""%r0, %r1 = softmax.rows axis 1 ins(%0, %1, %2 : {MATRIX}, {MATRIX}, {ROWS})
        outs(%2, %2 : {ROWS}, {ROWS}) {{
      ^bb0(%x: f64, %y: f64, %c: f64):
        {body}
        softmax.yield %a, %b : f64, f64
      }}"""
    return Program(body, [x, y, np.float64(parameter)], [ROWS, ROWS]).evaluate()


def test_rates_and_moments():
    body = """%m, %a = softmax.online_sum %x rate %c weight %y : f64
      %keep = arith.cmpf ogt, %y, %c : f64
      %b = softmax.online_moment of %x, %y score %x rate %c weight %y mask %keep : f64"""
    rate = np.array([[0.5], [2], [inf]])
    dx, dy = X - X.max(1, keepdims=True), Y - Y.max(1, keepdims=True)
    terms = Y * exp(np.minimum(rate, 1e9) * dx)
    sums, moments = per_row(body, X, Y, rate[:, 0])
    assert_allclose(sums, terms.sum(1), rtol=1e-13)
    assert_allclose(moments, (terms * dx * dy * (rate < Y)).sum(1), rtol=1e-13)


def test_a_masked_score_drops_out_of_a_moment():
    body = """%a = softmax.online_moment of %x score %x : f64
      %b = softmax.online_moment of %x : f64"""
    x = [[1, 0, -inf, 1, 1], [-inf] * 5, [1, 2, 3, 4, 5]]
    scored, plain = per_row(body, x, Y, [0, 0, 0])
    assert_allclose(scored[:2], [-exp(-1), 0])
    assert_allclose(plain, [-inf, -inf, -10])


def test_gather():
    body = """%n = arith.fptosi %c : f64 to i64
      %at = arith.index_cast %n : i64 to index
      %a = softmax.gather %x at %at : f64
      %b = softmax.gather %c at %at : f64"""
    assert_allclose(per_row(body, X, Y, [4, 5, -1]), [[X[0, 4], nan, nan], [4, nan, nan]])


def with_side(x, matrix=MATRIX):
    body = f"""%r0, %r1, %r2 = softmax.rows axis 1 side 2
        maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>,
              affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>,
              affine_map<(i, j, k) -> (i, j)>]
        ins(%0, %1 : {matrix}, {SIDE}) outs(%1, %2, %0 : {SIDE}, tensor<3x2xi64>, {matrix}) {{
      ^bb0(%x: f64, %w: f64):
        %top, %at = softmax.largest %x dim 2 : f64
        %position = arith.index_cast %at : index to i64
        %column = softmax.index 1
        %place = softmax.index 2
        %here = arith.cmpi eq, %column, %place : index
        %zero = arith.constant 0.0 : f64
        %own = arith.select %here, %w, %zero : f64
        %spread = softmax.side_sum %own dim 2 : f64
        softmax.yield %top, %position, %spread : f64, i64, f64
      }}"""
    types = [matrix, SIDE, "tensor<3x2xi64>"]
    return Program(body, [x, Y[:, :2], np.zeros((3, 2), "i8")], [*types[1:], matrix], types)


def test_the_side_dimension():
    x = [[1, 7, 3, 7, 0], [inf, 0, 0, nan, 0], [-1, -0.0, 0, -inf, 0]]
    values, positions, spread = with_side(x).evaluate()
    assert_allclose(values, [[7, 7], [nan, inf], [0, 0]])
    assert_allclose(positions, [[1, 3], [3, 0], [1, 2]])
    assert_allclose(spread, Y * (np.arange(5) < 2))
    short = with_side(np.zeros((3, 1)), "tensor<3x?xf64>")
    assert "expects rows of at least 2 elements, but got 1" in short.error()


run_tests(globals())
