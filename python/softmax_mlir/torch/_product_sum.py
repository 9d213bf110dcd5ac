"""A sum of matrix products that is kept in float32, and rounded once."""

from collections.abc import Callable

from torch import Tensor

from .._function import Function, define
from ._arguments import get_computing_dtype, has_fast_kernels
from ._products import multiply
from ._program import ELEMENTS

# The wide sums are split at a multiple of half this many rows, which keeps both parts aligned.
_UNIT = 256
# So many rows are rounded through a copy, since their results would overwrite their own sums.
_FIRST_ROWS = 2048
# With fewer columns, rounding takes too little time to be worth our own product.
_FUSED_COLUMNS = 2048


def _define_last_product(narrow: str) -> Function:
    """`sums + a.T @ b`, rounded."""
    half, wide = f"tensor<?x?x{narrow}>", "tensor<?x?xf32>"
    maps = (f"affine_map<(m, n, k) -> ({dims})>" for dims in ("k, m", "k, n", "m, n", "m, n"))
    return define(f"""func.func @last_product(%a: {half}, %b: {half}, %sums: {wide}) -> {half} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %sums, %c0 : {wide}
  %n = tensor.dim %sums, %c1 : {wide}
  %empty = tensor.empty(%m, %n) : {half}
  %result = softmax.rows axis 1 side [2] maps [{", ".join(maps)}]
      ins(%a, %b, %sums : {half}, {half}, {wide}) outs(%empty : {half}) {{
  ^bb0(%a.i: {narrow}, %b.i: {narrow}, %sum: f32):
    %dot = softmax.dot %a.i, %b.i : {narrow}, {narrow} -> f32
    %total = arith.addf %sum, %dot : f32
    %rounded = arith.truncf %total : f32 to {narrow}
    softmax.yield %rounded : {narrow}
  }}
  return %result : {half}
}}""")


def _can_fuse(a: Tensor, b: Tensor) -> bool:
    """Whether our kernel that also rounds `a @ b` is as fast as the host's product alone."""
    return (
        has_fast_kernels(a.device)
        and b.shape[1] >= _FUSED_COLUMNS
        and b.shape[1] % 8 == 0
        and all(x.stride(1) == 1 and x.stride(0) % 8 == x.data_ptr() % 16 == 0 for x in (a.T, b))
    )


class ProductSum:
    """The sum of `count` products. The last writes it to `result`, which is contiguous.

    Until then the result's own memory holds half of the wide sums.
    """

    def __init__(self, result: Tensor, count: int) -> None:
        self._result, self._count, self._added = result, count, 0
        (rows, columns), wide = result.shape, get_computing_dtype(result.dtype)
        self._parts = [result]
        if wide != result.dtype and (count > 1 or result.is_cpu):
            half = rows // _UNIT * _UNIT // 2
            self._parts = [
                result.view(-1)[: 2 * half * columns].view(wide).view(half, columns),
                result.new_empty((rows - half, columns), dtype=wide),
            ]

    def add(self, a: Tensor, b: Tensor) -> None:
        adds, self._added = self._added > 0, self._added + 1
        rounds = self._added == self._count and len(self._parts) > 1
        if rounds and adds and a.dtype == self._result.dtype and _can_fuse(a, b):
            product = _define_last_product(ELEMENTS[a.dtype])._launch
            self._round(lambda rows, sums, out: product(a[rows].T, b, sums, out=out))
            return
        for part, own in zip(self._parts, a.split([len(x) for x in self._parts]), strict=True):
            multiply(part, own, b, adds)
        if rounds:
            self._round(lambda _, sums, out: out.copy_(sums))

    def _round(self, write: Callable[[slice, Tensor, Tensor], Tensor]) -> None:
        """`write` takes some rows, their wide sums, and the tensor for their results."""
        result, (inner, outer) = self._result, self._parts
        done = min(len(inner), _FIRST_ROWS)
        result[:done] = write(slice(done), inner[:done], result.new_empty(inner[:done].shape))
        # Each step writes over sums that an earlier one has read.
        while done < len(inner):
            rows = slice(done, min(2 * done, len(inner)))
            write(rows, inner[rows], result[rows])
            done = rows.stop
        write(slice(done, None), outer, result[done:])
