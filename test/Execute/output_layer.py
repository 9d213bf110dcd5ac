# RUN: %python %s

# Programs whose scores are a deep product: the two named ops, a matmul that a formula reads, and
# what the PyTorch functions run.

import numpy as np
from harness import DEVICE, assert_fails, decode, run, run_tests
from layers import check_a_guessed_pivot, list_types, make_layer, write_op
from numpy.testing import assert_allclose

ARCHS = [["--arch=sm_80"], ["--arch=sm_90a"]] if DEVICE == "emulator" else [[]]
ROW, ONE = "tensor<?xf32>", "tensor<f32>"


def test_known_values():
    arrays = [np.ones((1, 1), "f4"), np.log([[1], [3]], dtype="f4"), np.array([0])]
    source = write_op("linear_log_probs", list_types("f32"), [ROW, ROW])
    assert_allclose(list(run(source, arrays, results=2)), [[-1.386294], [0.562335]], atol=1e-6)


def test_shapes():
    """Ragged tiles, a depth that is no whole stage, and one that allows no aligned copy."""
    source = write_op("linear_cross_entropy", list_types("bf16"), [ROW], "reduction none")
    for flags in ARCHS:
        for shape in [(1, 8, 1), (300, 72, 401), (5, 330, 70), (3, 0, 4), (0, 8, 4)]:
            found = run(source, make_layer(*shape), "--explain", *flags)
        assert DEVICE == "cpu" or "is deep" in found.printed


def test_blocks_that_share_their_columns():
    """Two tiles of lines, of which one is all ignored, and an odd number, which leaves one idle."""
    source = write_op("linear_cross_entropy", list_types("bf16"), [ROW], "reduction none")
    x, w, labels = make_layer(250, 330, 600)
    labels[:128] = -100
    run(source, [x, w, labels], *ARCHS[-1])
    run(source, make_layer(4200, 8, 130), *ARCHS[-1])


def test_jobs_in_several_launches():
    """Two sections of lines, and a short run of columns. Only two tiles of lines cost time."""
    source = write_op("linear_cross_entropy", list_types("bf16"), [ROW], "reduction none")
    x, w, labels = make_layer(2900, 3072, 800)
    tokens = [300, 2890]
    labels[:], labels[tokens] = -100, (5, 799)
    is_emulated = DEVICE == "emulator"
    flags = [*ARCHS[-1], "--explain"] + ["--internal-resident-blocks=2"] * is_emulated
    found = run(source, [x, w, labels], *flags, check=False)
    logits = decode(x[tokens]) @ decode(w).T
    exact = np.zeros(len(x))
    exact[tokens] = np.logaddexp.reduce(logits, 1) - logits[[0, 1], labels[tokens]]
    assert_allclose(found[0], exact, rtol=1e-5)
    assert not is_emulated or found.printed.count("launch softmax_f_deep_wgmma") == 2


def test_types_and_large_logits():
    for dtype in ("f16", "f32", "f64"):
        result = "tensor<f64>" if dtype == "f64" else ONE
        source = write_op("linear_cross_entropy", list_types(dtype, (70, 40, 200)), [result])
        (loss,) = run(source, make_layer(70, 40, 200, dtype, size=1000))
        assert 1000 < loss < 10000


def test_options():
    layer, rng = make_layer(40, 64, 250), np.random.default_rng(0)
    words = [rng.normal(size=250).astype("f4"), rng.uniform(size=250).astype("f4")]
    more = "bias %x3 class_weight %x4 label_smoothing 0.1 softcap 5.0 z_loss 0.01"
    run(
        write_op("linear_cross_entropy", [*list_types("bf16"), ROW, ROW], [ONE], more),
        [*layer, *words],
    )
    types = [*list_types("bf16")[:2], "tensor<?x?xf32>"]
    shares = rng.uniform(size=(40, 250)).astype("f4")
    run(write_op("linear_cross_entropy", types, [ONE], "reduction sum"), [*layer[:2], shares])
    more = "bias %x3 temperature 0.7 softcap 20.0"
    source = write_op("linear_log_probs", [*list_types("bf16"), ROW], [ROW, ROW], more)
    found = run(source, [*layer, words[0]], "--explain", results=2)
    assert DEVICE == "cpu" or "is deep" in found.printed


def test_a_label_out_of_range():
    x, w, labels = make_layer(5, 8, 9)
    labels[3] = 9
    source = write_op("linear_cross_entropy", list_types("bf16"), [ONE])
    if DEVICE != "cuda":
        assert_fails("label out of range", run, source, [x, w, labels], check=False)


MATMUL = """func.func @f(%x: tensor<?x?xT>, %w: tensor<?x?xT>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?x?xT>
  %v = tensor.dim %w, %c1 : tensor<?x?xT>
  %empty = tensor.empty(%n, %v) : tensor<?x?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  %s = linalg.matmul ins(%x, %w : tensor<?x?xT>, tensor<?x?xT>)
      outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  %init = tensor.empty(%n) : tensor<?xf32>
  %y = softmax.rows axis 1 ins(%s : tensor<?x?xf32>) outs(%init : tensor<?xf32>) {
  ^bb0(%logit: f32):
    %e = math.exp %logit : f32
    %l = softmax.sum %e : f32
    %lse = math.log %l : f32
    BODY
    softmax.yield %r : f32
  }
  return %y : tensor<?xf32>
}"""
SECOND_SWEEP = """%off = arith.subf %logit, %lse : f32
    %far = math.absf %off : f32
    %root = math.sqrt %far : f32
    %r = softmax.sum %root : f32"""


def test_a_matmul_joins_its_reader():
    """Its weights are transposed, and the second block of a cluster has two lines."""
    x, w, _ = make_layer(130, 48, 200, size=100)
    for body in ("%r = arith.negf %lse : f32", SECOND_SWEEP):
        for flags in ARCHS:
            source = MATMUL.replace("xT>", "xbf16>").replace("BODY", body)
            found = run(source, [x, w.T.copy()], "--explain", *flags)
            assert "took the matrix product" in found.printed


def test_the_plain_schedule_takes_chunks():
    """There are three, of which the last two overlap."""
    if DEVICE == "emulator":
        return
    x, w, _ = make_layer(4100, 2, 9000, "f32")
    source = MATMUL.replace("xT>", "xf32>").replace("BODY", SECOND_SWEEP)
    (found,) = run(source, [x, w.T.copy()], check=False)
    s = x[::41].astype("f8") @ w.T
    exact = np.sqrt(np.log(np.exp(s).sum(1, keepdims=True)) - s).sum(1)
    assert_allclose(found[::41], exact, rtol=1e-3)


def test_gradients():
    types = list_types("f32")
    both = ", ".join(types[:2])
    source = write_op("linear_cross_entropy", types, [ONE]).replace(f"-> ({ONE})", f"-> ({both})")
    source = source.replace(
        f"return %y0 : {ONE}",
        f"""%one = arith.constant dense<1.0> : {ONE}
        %dx, %dw = softmax.gradient %y0 by %one for %x0, %x1 : {ONE} -> {both}
        return %dx, %dw : {both}""",
    )
    x, w, labels = make_layer(20, 300, 30, "f32", size=30)
    s = x.astype("f8") @ w.T
    p = np.exp(s - s.max(1, keepdims=True))
    g = (p / p.sum(1, keepdims=True) - np.eye(30)[labels.clip(0)]) * (labels >= 0)[:, None] / 17
    for found, exact in zip(run(source, [x, w, labels], results=2), (g @ w, g.T @ x), strict=True):
        assert_allclose(found, exact, atol=1e-4 * abs(exact).max())


def test_a_guessed_pivot():
    for flags in ARCHS:
        check_a_guessed_pivot(*flags)


run_tests(globals())
