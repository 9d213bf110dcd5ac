"""The ways in which the GPU is timed, and its results are checked."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import jobs
import torch
from results import Row, WrongResultError

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
# Operands rotate through at least this much memory, which defeats the L2 cache.
ROTATION_BYTES = 300 << 20
MAX_SETS = 1024
# A call that takes longer is steady enough for fewer replays.
SLOW_SECONDS = 2e-3
# The calls that one turn times.
TURN_CALLS = 4

Found = TypeVar("Found")


def leave_default_stream() -> None:
    """A CUDA graph cannot capture the default stream."""
    if torch.cuda.current_stream() == torch.cuda.default_stream():
        torch.cuda.synchronize()
        torch.cuda.set_stream(torch.cuda.Stream())


def release_memory() -> None:
    """Frees PyTorch's cache, and waits: kernels timed just after that have run 15% slower."""
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    time.sleep(0.2)


@contextlib.contextmanager
def gpu_alone() -> Iterator[None]:
    """The wait in `release_memory` also lets the kernels of the stopped workers finish."""
    torch.cuda.synchronize()
    with jobs.alone():
        release_memory()
        yield
        torch.cuda.empty_cache()


def make_generator() -> torch.Generator:
    """A capture that fails leaves the default generator unusable."""
    return torch.Generator("cuda").manual_seed(0)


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
    # In the default mode, a call of CUDA from one of JAX's threads would spoil the capture.
    graph.capture_begin(capture_error_mode="thread_local")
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


def time_turn(call: Callable[[], object]) -> float:
    """The microseconds of a call from Python, by CUDA events."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(TURN_CALLS):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / TURN_CALLS


def take_turns(
    row: Row, calls: Mapping[str, Found], turns: int, time_one: Callable[[Found], float]
) -> None:
    """Gives each contender the median of its turns.

    At the power limit, a contender gains from a lighter one before it. So the order changes.
    """
    order, times = random.Random(0), {name: list[float]() for name in calls}
    for _ in range(turns):
        for name in order.sample(list(calls), len(calls)):
            times[name].append(jobs.attempt(row, name, time_one, calls[name]) or 0)
    row.times |= {name: statistics.median(each) for name, each in times.items() if all(each)}


def require_right(error: float, microseconds: float) -> float:
    if not error <= 1:
        raise WrongResultError(f"off by {error:.3g} times its bound, in {microseconds:.1f} us")
    return microseconds


def check_and_time(
    call: Callable[[int], Found], sets: int, get_error: Callable[[Found], float]
) -> float:
    """The microseconds of a call on one of `sets` sets of operands. The first set is checked."""
    error = get_error(call(0))
    torch.cuda.synchronize()
    # Waiting for the GPU raises here. In a capture it would leave the allocator in a bad state.
    torch.cuda.set_sync_debug_mode("error")
    start = time.perf_counter()
    try:
        call(0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    replays = 3 if time.perf_counter() - start > SLOW_SECONDS else 9
    # Results stay alive, so that a peer that allocates rotates its outputs too.
    kept: list[Found] = []
    microseconds = time_calls(lambda n: kept.append(call(n % sets)), max(sets, 4), replays)
    return require_right(error, microseconds)


def exact_softmax(x: torch.Tensor, axis: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Softmax in f64, and the error that docs/numerics.md allows it in f32."""
    gap = (x.double() - x.amax(axis, keepdim=True).double()).clamp(min=-1000)
    exact = gap.exp()
    exact /= exact.sum(axis, keepdim=True)
    return exact, exact * (4e-6 - 2e-7 * gap)


def contract_error(found: torch.Tensor, exact: torch.Tensor, bound: torch.Tensor) -> float:
    """The largest error as a fraction of `bound` and of what storing adds to it; NaN is inf."""
    bound = bound + 2.0**-126
    if found.element_size() == 2:
        info = torch.finfo(found.dtype)
        bound += exact.abs().clamp(min=info.smallest_normal).log2().floor().exp2() * info.eps
    return float(((found - exact).abs() / bound).nan_to_num(math.inf).max())


def softmax_error(x: torch.Tensor, y: torch.Tensor, axis: int) -> float:
    return contract_error(y, *exact_softmax(x, axis))


def peer_error(found: torch.Tensor, exact: torch.Tensor) -> float:
    """A peer need not keep our contract, only compute the same thing: 1 is 5% off in all."""
    return float(((found - exact).abs().sum() / (0.05 * exact.abs().sum())).nan_to_num(math.inf))


def require_close(found: torch.Tensor, exact: torch.Tensor, most: float = 1) -> None:
    if not (error := peer_error(found.detach(), exact.detach())) <= most:
        raise WrongResultError(f"off by {error / most:.3g} times its bound")
