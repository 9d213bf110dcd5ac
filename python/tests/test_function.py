"""softmax_mlir.compile, and the function that it gives."""

import pickle
import sys

import numpy as np
import pytest
import softmax_mlir
from support import SOFTMAX, draw, expect_close

TWO = """
func.func @loss(%x: tensor<?x3xf32>, %t: tensor<?xi64>) -> (tensor<f32>, tensor<?x3xf32>) {
  %loss, %dx = softmax.cross_entropy_with_grad %x, %t axis 1
      : tensor<?x3xf32>, tensor<?xi64> -> tensor<f32>, tensor<?x3xf32>
  return %loss, %dx : tensor<f32>, tensor<?x3xf32>
}
func.func @constant() -> tensor<2xi32> {
  %c = arith.constant dense<[4, 2]> : tensor<2xi32>
  return %c : tensor<2xi32>
}
"""
X = np.array([[1, 2, 3], [1, 2, 3]], np.float32)
LABELS = np.array([2, 2])


@pytest.fixture
def loss():
    return softmax_mlir.compile(TWO, entry="loss")


def test_several_results(loss):
    value, gradient = loss(X, LABELS)
    assert value.shape == () and value == pytest.approx(0.407606)
    assert 2 * gradient[1] == pytest.approx([0.0900306, 0.2447285, -0.3347590], rel=1e-5)


def test_a_label_out_of_range(loss):
    out = np.zeros_like(X)
    with pytest.raises(IndexError, match=r"label out of range: 3 is not in \[0, 3\)"):
        loss(X, np.array([2, 3]), out=(None, out))
    assert (out[0] == loss(X, LABELS)[1][0]).all() and np.isnan(out[1]).all()


def test_no_inputs():
    constant = softmax_mlir.compile(TWO, entry="constant")
    assert constant().tolist() == [4, 2]
    out = np.zeros(2, np.int32)
    assert constant(out=out) is out and out.tolist() == [4, 2]


@pytest.mark.parametrize(
    ("element", "number", "convert", "wanted"),
    [
        ("f64", 0.1, "arith.negf", -0.1),
        ("f32", np.float32(2.5), "arith.extf", 2.5),
        ("f16", 3, "arith.extf", 3),
        ("bf16", 1.01, "arith.extf", 1.0078125),
        ("i32", -7, "arith.sitofp", -7),
        ("i1", True, "arith.uitofp", 1),
    ],
)
def test_a_scalar_input_is_a_number(element, number, convert, wanted):
    types = element if element == "f64" else f"{element} to f64"
    function = softmax_mlir.compile(f"""
    func.func @f(%x: tensor<2xf64>, %s: {element}) -> tensor<2xf64> {{
      %wide = {convert} %s : {types}
      %both = tensor.splat %wide : tensor<2xf64>
      %y = arith.mulf %x, %both : tensor<2xf64>
      return %y : tensor<2xf64>
    }}""")
    assert function(np.array([1.0, 2.0]), number).tolist() == [wanted, 2 * wanted]
    if element != "i1":
        with pytest.raises(TypeError, match="input 1: "):
            function(np.ones(2), None)


def test_equal_text_gives_one_function():
    function = softmax_mlir.compile(SOFTMAX)
    assert isinstance(function, softmax_mlir.Function)
    assert softmax_mlir.compile(SOFTMAX.encode()) is function
    assert pickle.loads(pickle.dumps(function)) is function


def test_out_may_be_strided_or_the_input():
    function, x = softmax_mlir.compile(SOFTMAX), draw(4, 6)
    both = np.stack([x, np.full_like(x, np.nan)], -1)
    out = both[..., 1]
    assert function(both[..., 0], out=out) is out
    expect_close("softmax", x, -1, out)
    assert (both[..., 0] == x).all()
    function(x, out=x)
    expect_close("softmax", both[..., 0], -1, x)


def test_out_for_some_results(loss):
    out = np.full_like(X, np.nan)
    assert loss(X, LABELS, out=(None, out))[1] is out
    assert (out == loss(X, LABELS)[1]).all()


def test_references_are_not_leaked(loss):
    x, out = X.copy(), X.copy()
    before = sys.getrefcount(x), sys.getrefcount(out)
    value = loss(x, LABELS, out=(None, out))[0]
    with pytest.raises(TypeError):
        loss(x, x, out=(None, out))
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before
    fresh = X.copy()
    assert sys.getrefcount(value) == sys.getrefcount(fresh)


SHARED = np.zeros((3, 3), np.float32)


@pytest.mark.parametrize(
    ("inputs", "keywords", "error", "message"),
    [
        ([X], {}, TypeError, "inputs: expected 2, but found 1"),
        ([X, 2], {}, TypeError, "input 1: expected a NumPy array or a DLPack tensor"),
        ([X, X[0]], {}, TypeError, "input 1: expected int64, but found float32"),
        ([X[0], LABELS], {}, ValueError, "input 0: expected rank 2, but found 1"),
        ([X.T, LABELS], {}, ValueError, "input 0: expected size 3 in dimension 1, but found 2"),
        ([X, LABELS[:1]], {}, ValueError, "input 1: expected size 2 in dimension 0, but found 1"),
        ([X, LABELS], {"axis": 1}, TypeError, "expected no keyword but out"),
        ([X, LABELS], {"out": X}, TypeError, "out: expected 2, but found 1"),
        ([X, LABELS], {"out": [None, SHARED]}, ValueError, r"out\[1\]: expected size 2"),
        ([X, LABELS], {"out": [np.float32(0), None]}, ValueError, r"out\[0\]: it is read-only"),
        (
            [X, LABELS],
            {"out": [None, np.broadcast_to(X, X.shape)]},
            ValueError,
            r"out\[1\]: it is read-only",
        ),
        ([SHARED[:2], LABELS], {"out": [None, SHARED[1:]]}, ValueError, r"out\[1\]: it overlaps"),
    ],
)
def test_bad_call(loss, inputs, keywords, error, message):
    with pytest.raises(error, match=f"^{message}"):
        loss(*inputs, **keywords)


@pytest.mark.parametrize(
    ("text", "entry", "error", "message"),
    [
        (None, None, TypeError, "^mlir_text: expected str or bytes"),
        (TWO, 1, TypeError, "^entry: expected str or None"),
        (TWO, None, ValueError, "entry: found @loss, @constant"),
        (TWO, "other", ValueError, "expected a public function @other"),
        ("", None, ValueError, "expected a public function"),
        (SOFTMAX.replace("axis 1", "axis 5"), None, ValueError, r"^mlir_text:3:\d+: error: .*axis"),
        (b"\xff\0", None, ValueError, "^mlir_text:1:1: error"),
        (b"ML\xefR\x0d\1", None, ValueError, "error"),
    ],
)
def test_bad_source(text, entry, error, message):
    with pytest.raises(error, match=message):
        softmax_mlir.compile(text, entry=entry)


def test_source_that_cannot_be_lowered():
    function = softmax_mlir.compile(
        "func.func @f(%x: tensor<*xf32>) -> tensor<*xf32> { return %x : tensor<*xf32> }"
    )
    for _ in range(2):
        with pytest.raises(ValueError, match=r"^mlir_text:1:\d+: error"):
            function(X)
