# RUN: %python %s

# Thresholds, choices and long rankings, and the named ops that are made of them.

import numpy as np
from harness import DEVICE, FLOATS, assert_fails, encode, run, run_tests
from numpy import inf, nan
from numpy.testing import assert_allclose
from samplers import apply, check_ranking, check_requests

ARCHS = [["--arch=sm_80"], ["--arch=sm_90"]] if DEVICE != "cpu" else [[]]
TENTHS = np.log([[0.1, 0.2, 0.3, 0.4]])


def test_known_values():
    for settings in ({"min_p": 0.6}, {"top_k": 3, "top_p": 0.75}):
        (p,) = apply("filtered_softmax", TENTHS, "f32", settings, is_static=True)
        assert_allclose(p, [[0, 0, 3 / 7, 4 / 7]], atol=1e-6)
    (p,) = apply("filtered_softmax", np.zeros(10), "bf16", {"top_p": 0.3})
    assert_allclose(p, [1 / 3] * 3 + [0] * 7, atol=1e-6)
    # Philox of zeros begins with 6627e8d5 e169c58d.
    (token,) = apply("sample", np.zeros(256), "f32", {"seed": 0})
    assert token == 0xE1


def test_types():
    for dtype in FLOATS:
        check_requests(203, dtype)


def test_no_token_depends_on_how_a_row_is_split():
    for width in (8200, 12301):
        found = [check_requests(width, "bf16", *flags) for flags in ARCHS]
        assert (found[0] == found[-1]).all()
    assert (check_requests(width, "bf16", rows=1) == found[0][:1]).all()


def test_greedy():
    x = np.array([[1, 7, 7, -inf], [-inf, -inf, -inf, -3e38], [0, 1e-37, 0, 0]])
    settings = {"seed": 5, "temperature": 0}
    tokens, logs = apply("sample", x, "f32", settings, log_prob=True)
    assert list(tokens) == [1, 3, 1] and not logs.any()
    (p,) = apply("filtered_softmax", x, "f32", {"temperature": 0})
    assert (p == np.eye(4)[[1, 3, 1]]).all()


def test_a_hidden_token_is_never_drawn():
    x = np.tile([-inf, 3e38, -inf, -3e37, -inf], (2, 20, 1))
    (tokens,) = apply("sample", x, "f32", {"seed": 1, "temperature": inf, "top_k": 4})
    assert set(tokens.flat) == {1}
    x[..., 1], x[..., 3] = 0, -5000
    (tokens,) = apply("sample", x, "f32", {"seed": 1, "temperature": inf, "top_k": 4})
    assert set(tokens.flat) == {1, 3}


def test_bad_rows_and_settings():
    rows = [[0, nan, 1], [0, inf, 1], [-inf] * 3]
    (p,) = apply("filtered_softmax", np.array(rows), "bf16", {"top_k": 1, "top_p": 0.5})
    assert np.isnan(p).all()
    if DEVICE == "cuda":
        return
    for row in [*rows, []]:
        arguments = "sample", np.array([row]), "bf16", {"seed": 0, "top_k": 1, "top_p": 0.5}
        assert_fails("nothing visible\n", apply, *arguments, check=False)
    for name, value in [("temperature", nan), ("top_k", -2), ("top_p", 1.5), ("min_p", -0.1)]:
        arguments = "sample", TENTHS, "f32", {"seed": 0, name: [value]}
        assert_fails(f"cannot sample with a {name} ", apply, *arguments, check=False)


def test_long_rankings():
    for flags in ARCHS:
        check_ranking((2, 9000), 50, "bf16", *flags)
        check_ranking((2, 8193), 1024, "f32", *flags)
    for dtype in ("f16", "f64"):
        check_ranking((2, 300), 100, dtype)
    check_ranking((1, 8200), 1024, "f64")
    check_ranking((1, 65), 65, "f32")
    check_ranking((1, 65544), 200, "bf16")


def test_thresholds_around_zero_and_the_ends():
    rows = [
        [0, -0.0, 0, -1],
        [-0.0, 0, -0.0, -1],
        [1e-38, 1e-40, 0, -1e-40],
        [-1e-40, -1e-38, -1, -1],
    ]
    rows += [[-3e38, -inf, -3e38, -3.3e38], [3e38, 1, -1, -3e38], [2, 2 - 2**-22, 2, 2 - 2**-23]]
    x = np.repeat(rows, 3, 0)
    for dtype in ("bf16", "f32", "f64"):
        settings = {"top_k": [1, 2, 3] * len(rows), "temperature": inf}
        (p,) = apply("filtered_softmax", x, dtype, settings)
        assert list((p[:12] > 0).sum(1)) == settings["top_k"][:12]


PENALIZED = """func.func @f(%x: tensor<?x?xbf16>, %seen: tensor<?x?xi1>, %seed: i64)
    -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %v = tensor.dim %x, %c1 : tensor<?x?xbf16>
  %init = tensor.empty(%n, %v) : tensor<?x?xf32>
  %s = softmax.rows axes [] ins(%x, %seen : tensor<?x?xbf16>, tensor<?x?xi1>)
      outs(%init : tensor<?x?xf32>) {
  ^bb0(%logit: bf16, %is_seen: i1):
    %wide = arith.extf %logit : bf16 to f32
    %penalty = arith.constant 0.25 : f32
    %less = arith.mulf %wide, %penalty : f32
    %score = arith.select %is_seen, %less, %wide : f32
    softmax.yield %score : f32
  }
  %stream = tensor.from_elements %seed : tensor<i64>
  %k = arith.constant dense<1> : tensor<i32>
  %token = softmax.sample %s axis 1 seed %stream top_k %k
      : tensor<?x?xf32>, tensor<i64>, tensor<i32> -> tensor<?xi32>
  return %token : tensor<?xi32>
}"""


def test_a_penalty_fuses_in_front():
    x, seen = encode([[9, 3, 1], [9, 3, 1]], "bf16"), np.array([[0, 0, 0], [1, 0, 0]], bool)
    found = run(PENALIZED, [x, seen, np.int64(4)], "--explain")
    assert list(found[0]) == [0, 1]
    assert found.printed.count("of each row") == 1 and "goes through upstream" not in found.printed


MEDIAN = """func.func @f(%x: tensor<?x3x?xf32>, %init: tensor<3xf32>, %place: tensor<3xi32>)
    -> (tensor<3xf32>, tensor<3xi32>) {
  %y:2 = softmax.rows axes [0, 2] ins(%x : tensor<?x3x?xf32>)
      outs(%init, %place : tensor<3xf32>, tensor<3xi32>) {
  ^bb0(%s: f32):
    %half = arith.constant 8 : index
    %value, %at = softmax.threshold %s count %half : f32
    %narrow = arith.index_cast %at : index to i32
    softmax.yield %value, %narrow : f32, i32
  }
  return %y#0, %y#1 : tensor<3xf32>, tensor<3xi32>
}"""


def test_a_threshold_along_two_axes():
    x = np.random.default_rng(0).normal(size=(3, 3, 5)).astype("f4") * [[1], [1e30], [1e-40]]
    arrays = [x.astype("f4"), np.zeros(3, "f4"), np.zeros(3, "i4")]
    values, _ = run(MEDIAN, arrays, results=2)
    assert (values == np.median(arrays[0], (0, 2))).all()


def test_the_gradient_of_a_long_ranking():
    source = """func.func @f(%x: tensor<2x90xf32>, %dp: tensor<2x70xf32>) -> tensor<2x90xf32> {
      %p, %i = softmax.topk %x axis 1 k 70 : tensor<2x90xf32> -> tensor<2x70xf32>, tensor<2x70xi64>
      %dx = softmax.gradient %p by %dp for %x : tensor<2x70xf32> -> tensor<2x90xf32>
      return %dx : tensor<2x90xf32>
    }"""
    rng = np.random.default_rng(0)
    x, dp = rng.normal(size=(2, 90)).astype("f4"), rng.normal(size=(2, 70)).astype("f4")
    p, g = np.exp(x) / np.exp(x).sum(1, keepdims=True), np.zeros((2, 90))
    np.put_along_axis(g, np.argsort(-x)[:, :70], dp, 1)
    assert_allclose(run(source, [x, dp])[0], p * (g - (p * g).sum(1, keepdims=True)), atol=1e-6)


run_tests(globals())
