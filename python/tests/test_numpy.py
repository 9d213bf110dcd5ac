"""softmax, log_softmax and logsumexp on NumPy's arrays."""

import tracemalloc

import numpy as np
import pytest
import softmax_mlir
from support import draw, expect_close

OPS = ["softmax", "log_softmax", "logsumexp"]


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_types(op, dtype):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    x = draw(5, 37, dtype=dtype)
    expect_close(op, x, -1, getattr(softmax_mlir, op)(x))


@pytest.mark.parametrize("op", ["softmax", "logsumexp"])
@pytest.mark.parametrize("axis", [0, np.int64(-2), (2, 0), [1, -1], None], ids=str)
def test_axes(op, axis):
    x = draw(3, 4, 5)
    result = getattr(softmax_mlir, op)(x, axis=axis)
    expect_close(op, x, tuple(axis) if isinstance(axis, list) else axis, result)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-1, ::-2],
        lambda x: x[1:, 1:],
        lambda x: np.broadcast_to(x[:1], x.shape),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    ],
    ids=["transposed", "reversed", "offset", "broadcast", "read-only"],
)
def test_views(view):
    x = view(draw(6, 40))
    expect_close("softmax", x, -1, softmax_mlir.softmax(x))


def test_only_the_result_is_allocated():
    x = draw(512, 1024)[:, ::2]
    softmax_mlir.softmax(x)
    tracemalloc.start()
    y = softmax_mlir.softmax(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y.nbytes <= peak < 1.5 * y.nbytes


def test_rank_zero():
    assert softmax_mlir.softmax(np.array(7.0)) == 1
    assert softmax_mlir.log_softmax(np.float64(7), 0) == 0
    assert softmax_mlir.logsumexp(np.float64(7), None) == 7


def test_empty():
    assert softmax_mlir.softmax(draw(0, 3)).shape == (0, 3)
    assert softmax_mlir.softmax(draw(3, 0)).shape == (3, 0)
    assert softmax_mlir.logsumexp(draw(2, 0)).tolist() == [-np.inf, -np.inf]


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ([1.0], TypeError, "expected a NumPy array or a DLPack tensor, but found list"),
        (np.arange(3), TypeError, "expected one of float16, .* but found int64"),
        (np.zeros(3, complex), TypeError, ".* but found complex128"),
        (np.zeros(3, "V2"), TypeError, ".* but found .V2"),
        (np.zeros(3, ">f4"), TypeError, ".*byte order"),
        (np.ma.zeros((2, 3), "f4"), TypeError, "its mask would be ignored"),
        (np.zeros((2, 3), "f4,i1")["f0"], ValueError, "its strides are not whole elements"),
        (np.zeros(13, "u1")[1:].view("f4")[None], ValueError, "data is not aligned"),
    ],
)
def test_bad_x(x, error, message):
    with pytest.raises(error, match=f"^x: {message}"):
        softmax_mlir.softmax(x)


@pytest.mark.parametrize("axis", [2, -3, (0, -2), ()])
def test_axis_out_of_range(axis):
    with pytest.raises(ValueError, match=r"^axis: expected"):
        softmax_mlir.softmax(draw(2, 3), axis)


@pytest.mark.parametrize("axis", [1.0, True, "1", (1.0,), ((1,),)])
def test_axis_of_wrong_type(axis):
    softmax_mlir.softmax(draw(2, 3), 1)
    softmax_mlir.softmax(draw(2, 3), (1,))
    with pytest.raises(TypeError, match=r"^axis: expected an integer"):
        softmax_mlir.softmax(draw(2, 3), axis)
