"""Outputs that share memory with other operands, against a count of the elements."""

import numpy as np
import pytest
import softmax_mlir
from numpy.lib.stride_tricks import as_strided
from support import SOFTMAX, draw, expect_close

NARROWING = """
func.func @f(%x: tensor<?x?x?xf64>) -> tensor<?x?x?xf16> {
  %y = softmax.softmax %x axis 2 : tensor<?x?x?xf64> -> tensor<?x?x?xf16>
  return %y : tensor<?x?x?xf16>
}"""


def list_bytes(view):
    offsets = np.tensordot(view.strides, np.indices(view.shape), 1).reshape(-1, 1)
    return (view.ctypes.data + offsets + np.arange(view.itemsize)).ravel().tolist()


def test_exactly_the_views_that_overlap_are_refused():
    function, rng = softmax_mlir.compile(NARROWING), np.random.default_rng(0)
    memory, counts = np.zeros(4096), {"itself": 0, "input": 0, "nothing": 0}
    for _ in range(3000):
        shape = rng.integers(1, 5, 3)
        x = as_strided(memory[2048:], shape, 8 * rng.integers(-12, 13, 3))
        start = 4 * 2048 + rng.integers(1, 60) * rng.choice([-1, 1])
        y = as_strided(memory.view("f2")[start:], shape, 2 * rng.integers(-24, 25, 3))
        written = list_bytes(y)
        if len(set(written)) < len(written):
            case, message = "itself", "it overlaps itself|a stride of 0"
        elif set(written) & set(list_bytes(x)):
            case, message = "input", "it overlaps input 0"
        else:
            case, message = "nothing", None
        counts[case] += 1
        if message:
            with pytest.raises(ValueError, match=message):
                function(x, out=y)
        else:
            function(x, out=y)
    assert min(counts.values()) > 300, counts


@pytest.mark.parametrize(
    ("read", "written"),
    [
        (np.s_[:, :2], np.s_[:, 2:]),
        (np.s_[:, ::2], np.s_[::-1, 1::2]),
        (np.s_[::2], np.s_[1::2]),
        (np.s_[:400000:2, :2], np.s_[::3, 2:]),
    ],
)
def test_large_views_that_interleave(read, written):
    memory = draw(600000, 4)
    x = memory[read].copy()
    softmax_mlir.compile(SOFTMAX)(memory[read], out=memory[written])
    expect_close("softmax", x, -1, memory[written])
