"""The one way that everything here is timed."""

import math
import statistics
from collections.abc import Callable, Sequence

import torch

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
# Operands rotate through at least this much memory, which defeats the L2 cache.
ROTATION_BYTES = 300 << 20
MAX_SETS = 1024


def count_sets(input_bytes: int, most: int = MAX_SETS) -> int:
    return min(most, math.ceil(ROTATION_BYTES / max(input_bytes, 1)))


def carve(
    pool: torch.Tensor, shape: Sequence[int], sets: int, offset: int = 0
) -> list[torch.Tensor]:
    """Dense tensors that follow each other in a flat pool, each `offset` past a page."""
    count = math.prod(shape)
    step = math.ceil((count + offset) / 2048) * 2048
    return [pool[n * step + offset :][:count].view(shape) for n in range(sets)]


def time_calls(call: Callable[[int], object], calls: int, replays: int = 9) -> float:
    """The median microseconds of `call(n)`, with `calls` calls captured in one CUDA graph.

    The current stream must not be the default one, and `call` must have run before.
    """
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for n in range(calls):
            call(n)
    finally:
        graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    graph.replay()
    for event in events[:-1]:
        event.record()
        graph.replay()
    events[-1].record()
    events[-1].synchronize()
    rounds: list[float] = [events[n].elapsed_time(events[n + 1]) for n in range(replays)]
    return statistics.median(rounds) * 1000 / calls


def softmax_error(x: torch.Tensor, y: torch.Tensor, axis: int) -> float:
    """The largest error of `y` as a fraction of its bound in docs/numerics.md; NaN is inf."""
    gap = x.double() - x.amax(axis, keepdim=True).double()
    exact = gap.exp()
    exact /= exact.sum(axis, keepdim=True)
    info = torch.finfo(y.dtype)
    bound = exact * (4e-6 - 2e-7 * gap) + 2.0**-126
    if info.bits == 16:
        bound += exact.clamp(min=info.smallest_normal).log2().floor().exp2() * info.eps
    return float(((y - exact).abs() / bound).nan_to_num(math.inf).max())
