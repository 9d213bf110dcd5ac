# RUN: %python %s

# Row programs written by hand, and what surrounds them in a function.

import numpy as np
from harness import LARGEST, encode, in_parallel, peaked, run, run_tests
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from programs import PROGRAMS, Program, instantiate


def evaluate(body, rows, *others, outputs=(("row", "C"),), dtype="f32", flags=()):
    """Runs a body on matrices: %x, and then %in1, ..."""
    arrays = [np.asarray(each, "f8")[:, :, None] for each in (rows, *others)]
    program = Program([("all", "T")] * len(arrays), list(outputs), body)
    source, _ = instantiate(program, arrays[0].shape, dtype, dynamic=True)
    results = run(source, [encode(a, dtype) for a in arrays], *flags, results=len(outputs))
    return [each[..., 0] for each in results]


def test_every_program_on_several_shapes():
    def check(case):
        program, shape, dtype = case
        source, inputs = instantiate(program, shape, dtype)
        run(source, inputs, results=len(program.outputs))

    shapes = [(33, 5, 1), (4, 1024, 1), (2, 9001, 1), (2, 30, 24), (3, 0, 1)]
    cases = [(p, s, d) for p in PROGRAMS.values() for s in shapes for d in ("bf16", "f64")]
    # An empty row has no largest element.
    in_parallel(check, [(p, s, d) for p, s, d in cases if s[1] or p is not PROGRAMS["top_k"]])


def test_a_mask_on_probabilities_survives_fusion():
    body = """%e = math.exp %x : C
    %l = softmax.sum %e : C
    %p = arith.divf %e, %l : C
    %zero = arith.constant 0.0 : C
    %chosen = arith.cmpf ogt, %in1, %zero : C
    %kept = arith.select %chosen, %p, %zero : C
    %out0 = softmax.sum %kept : C"""
    (mass,) = evaluate(body, [[1000, 1000, 1000, 1000]], [[1, 0, 1, 1]])
    assert_allclose(mass, [0.75], rtol=1e-6)


def test_a_moment_keeps_an_infinite_factor_through_merges():
    body = "%out0 = softmax.online_moment of %in1 score %x : C"
    for width in (5, 300, 9001, 70000):
        scores, factors = np.zeros((2, 2, width))
        scores[0, 2], factors[:, 2] = -inf, inf
        assert_array_equal(evaluate(body, scores, factors)[0], [-inf, nan])


def test_log_domain_special_rows():
    m, body = LARGEST["f32"], PROGRAMS["log_softmax_and_logsumexp"].body
    rows = [[-inf, 0, 0], [-inf] * 3, [1, inf, 2], [1, nan, 2], [1e8, 1e8, -inf]]
    both = [("all", "C"), ("row", "C")]
    logs, total = evaluate(body, rows, outputs=both)
    assert_allclose(total, [np.log(2), -inf, inf, nan, 1e8], rtol=1e-6)
    assert_allclose(logs[[0, 4]], -np.log(2) - np.array([[inf, 0, 0], [0, 0, inf]]), rtol=1e-6)
    assert_array_equal(evaluate(body, np.zeros((2, 0)), outputs=both)[1], -inf)
    # exp(M) is beyond even MPFR, so the reference has nothing to say.
    source, _ = instantiate(PROGRAMS["log_softmax_and_logsumexp"], (2, 3, 1), "f32")
    extremes = encode([[[m], [-m], [0]], [[-m], [-m], [-m]]], "f32")
    logs, total = run(source, [extremes], results=2, check=False)
    assert_allclose(logs[..., 0], [[0, -inf, -m], [-np.log(3)] * 3], rtol=1e-6)
    assert_array_equal(total[:, 0], [m, -m])


def test_a_zero_weight_hides_a_large_score():
    body = """%e = math.exp %x : C
        %ew = arith.mulf %e, %in1 : C
        %l = softmax.sum %ew : C
        %out0 = arith.divf %ew, %l : C"""
    assert_array_equal(evaluate(body, [[60, -60]], [[0, 1]], outputs=[("all", "C")])[0], [[0, 1]])


def test_terms_with_different_exponents():
    """A sum of exponentials meets one more, which has a weight."""
    body = """%e = math.exp %x : C
        %l = softmax.sum %e : C
        %f = math.exp %in1 : C
        %fw = arith.mulf %f, %in2 : C
        %total = arith.OP %l, %fw : C
        %out0 = arith.divf %e, %total : C"""
    x, other, weight = [[1000, 1000]], [[1000, 2000]], [[4, 0]]
    for op, total in [("addf", 6), ("subf", -2), ("maximumf", 4)]:
        (y,) = evaluate(body.replace("OP", op), x, other, weight, outputs=[("all", "C")])
        assert_allclose(y, [[1 / total, 1 / 2]], rtol=1e-6)


def test_a_zero_weight_hides_a_large_score_from_a_gradient():
    body = """%e = math.exp %x : C
        %ew = arith.mulf %e, %in1 : C
        %l = softmax.sum %ew : C
        %top = arith.mulf %ew, %ew : C
        %bottom = arith.mulf %l, %l : C
        %out0 = arith.divf %top, %bottom : C"""
    assert_array_equal(evaluate(body, [[60, -60]], [[0, 1]], outputs=[("all", "C")])[0], [[0, 1]])


def test_a_sum_is_compared_without_its_overflow():
    body = """%e = math.exp %x : C
        %ew = arith.mulf %e, %in1 : C
        %l = softmax.sum %ew : C
        %limit = arith.constant 4.0 : C
        %reaches = arith.cmpf oge, %l, %limit : C
        %out0 = arith.uitofp %reaches : i1 to C"""
    x = [[1000, 2], [1000, 1], [1000, 1000], [0, 0], [-1000, -1000]]
    weights = [[0, 1], [0, 1], [1, -1], [2, 2], [1, 1]]
    assert_array_equal(evaluate(body, x, weights)[0], [1, 0, 0, 1, 0])


def test_the_logarithm_of_a_quotient_of_softmaxes():
    body = """%e = math.exp %x : C
        %l = softmax.sum %e : C
        %p = arith.divf %e, %l : C
        %f = math.exp %in1 : C
        %k = softmax.sum %f : C
        %q = arith.divf %f, %k : C
        %odds = arith.divf %p, %q : C
        %out0 = math.log %odds : C"""
    (y,) = evaluate(body, [[1000, 500]], [[1000, 200]], outputs=[("all", "C")])
    assert_array_equal(y, [[0, 300]])


def test_a_scaled_score_is_rounded_once():
    body = """%c = arith.constant 0.3 : C
        %s = arith.mulf %x, %c : C
        %e = math.exp %s : C
        %l = softmax.sum %e : C
        %out0 = arith.divf %e, %l : C"""
    assert_array_equal(evaluate(body, [[1e10, 0]], outputs=[("all", "C")])[0], [[1, 0]])


def test_an_unclamped_maximum_keeps_its_meaning():
    body = """%m = softmax.max %x : C
        %d = arith.subf %x, %m : C
        %e = math.exp %d : C
        %out0 = softmax.sum %e : C"""
    assert_array_equal(evaluate(body, [[-inf, -inf], [5, 5]])[0], [nan, 2])
    assert_array_equal(evaluate(body, np.zeros((1, 0)))[0], [0])


def test_a_sum_that_overflows_is_infinite():
    x = np.ones((1, 70000))
    x[0, 3] = inf
    assert_array_equal(evaluate("%out0 = softmax.sum %x : C", x)[0], [inf])


def test_math_functions():
    names = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "tanh", "sqrt", "rsqrt"]
    body = "\n".join(f"%out{n} = math.{name} %x : C" for n, name in enumerate(names))
    sizes = np.concatenate([np.logspace(-30, 1.9, 400), 1 + np.logspace(-7, -1, 50), [0, inf, nan]])
    x = np.concatenate([sizes, -sizes])[:, None]
    for dtype in ("f32", "f64"):
        evaluate(body, x, outputs=[("all", "C")] * len(names), dtype=dtype)


def test_several_axes():
    source = """func.func @f(%x: tensor<?x3x?xf32>, %o: tensor<3xf32>) -> tensor<3xf32> {
      %y = softmax.rows axes [0, 2] ins(%x : tensor<?x3x?xf32>) outs(%o : tensor<3xf32>) {
      ^bb0(%s: f32):
        %e = math.exp %s : f32
        %l = softmax.sum %e : f32
        %r = math.log %l : f32
        softmax.yield %r : f32
      }
      return %y : tensor<3xf32>
    }"""
    for shape in [(5, 3, 7), (1, 3, 1024), (40, 3, 400), (0, 3, 4)]:
        run(source, [encode(peaked(shape) + 500, "f32"), np.zeros(3, "f4")])


def test_chains_constants_reshapes_and_copies():
    source = """func.func @f(%x: tensor<?x4x8xf32>) -> (tensor<?x32xf16>, tensor<?x4x8xf32>, tensor<3xf32>, tensor<3xf32>) {
      %a = softmax.softmax %x axis 1 : tensor<?x4x8xf32> -> tensor<?x4x8xf32>
      %b = tensor.collapse_shape %a [[0], [1, 2]] : tensor<?x4x8xf32> into tensor<?x32xf32>
      %c = softmax.softmax %b axis 0 : tensor<?x32xf32> -> tensor<?x32xf32>
      %d = softmax.softmax %c axis 1 : tensor<?x32xf32> -> tensor<?x32xf16>
      %k = arith.constant dense<[1000.0, 1001.0, 1002.0]> : tensor<3xf32>
      %p = softmax.softmax %k axis 0 : tensor<3xf32> -> tensor<3xf32>
      return %d, %x, %p, %p : tensor<?x32xf16>, tensor<?x4x8xf32>, tensor<3xf32>, tensor<3xf32>
    }"""  # noqa: E501
    x = encode(peaked((50, 4, 8)), "f32")
    _, same, first, second = run(source, [x], results=4)
    assert_array_equal(same, x)
    assert_allclose([first, second], [[0.09003057, 0.24472847, 0.66524096]] * 2, rtol=1e-6)


run_tests(globals())
