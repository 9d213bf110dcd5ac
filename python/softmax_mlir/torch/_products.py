"""Matrix products of the host's BLAS whose sums stay in float32 from chunk to chunk."""

import torch
from torch import Tensor

from .._linear import WORKSPACES

# Chunks end at multiples of this, so that they fill tiles and stay aligned. Large ones end at
# multiples of four times this, which fill whole waves of tiles.
_UNIT = 256
# The CPU widens operands of at most so many elements at once.
_WIDENED = 1 << 20


def get_workspace(given: int | None, device: torch.device) -> int:
    return given or WORKSPACES.get(device.type, WORKSPACES["cpu"])


def split(count: int, most: int) -> list[slice]:
    """At least one chunk, and as few as will do. They are about equal."""
    unit = 4 * _UNIT if most >= 12 * _UNIT else _UNIT if most >= _UNIT else 1
    most = max(most // unit, 1)
    units = max(-(-count // unit), 1)
    size = -(-units // -(-units // most)) * unit
    return [slice(first, min(first + size, count)) for first in range(0, max(count, 1), size)]


def make_matrix(like: Tensor, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """Its rows are aligned, as the fast kernels need."""
    return like.new_empty((rows, -(-columns // 64) * 64), dtype=dtype)[:, :columns]


def multiply(total: Tensor, a: Tensor, b: Tensor, adds: bool = False) -> Tensor:
    """Writes or adds `a @ b` to `total`, whose type may be wider."""
    if a.dtype == total.dtype:
        return total.addmm_(a, b, beta=int(adds))
    if total.is_cuda and a.numel() and b.numel():
        return torch.addmm(total, a, b, total.dtype, beta=int(adds), out=total)
    if max(a.numel(), b.numel()) <= _WIDENED:
        return multiply(total, a.to(total.dtype), b.to(total.dtype), adds)
    half = (longest := max(*a.shape, *b.shape)) // 2
    for part in slice(half), slice(half, None):
        if longest == a.shape[0]:
            multiply(total[part], a[part], b, adds)
        elif longest == b.shape[1]:
            multiply(total[:, part], a, b[:, part], adds)
        else:
            multiply(total, a[:, part], b[part], adds or bool(part.start))
    return total
