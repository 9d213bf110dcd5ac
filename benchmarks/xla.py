"""JAX as a peer. It cannot join a CUDA graph of PyTorch's, so it is timed by the clock."""

import statistics
import time
from typing import Any

import jax
import torch

# One program makes this many calls, so that little of the time is JAX's dispatch.
CALLS = 16


def compile_softmax(shape: tuple[int, ...], dtype: torch.dtype, axis: int, sets: int) -> Any:
    """A program for `time_softmax` on `sets` inputs."""

    def program(xs: list[Any]) -> list[Any]:
        ys: list[Any] = []
        for x in xs:
            # Keeps the calls from being fused with each other.
            x, ys = jax.lax.optimization_barrier((x, ys))
            ys.append(jax.nn.softmax(x, axis))
        return ys

    example = jax.ShapeDtypeStruct(shape, getattr(jax.numpy, str(dtype).removeprefix("torch.")))
    return jax.jit(program).lower([example] * min(sets, CALLS)).compile()


def time_softmax(program: Any, inputs: list[torch.Tensor]) -> tuple[float, torch.Tensor]:
    """The median microseconds of a call, and the result for the first input."""
    calls = min(len(inputs), CALLS)
    torch.cuda.synchronize()
    arrays = [jax.numpy.from_dlpack(x) for x in inputs]
    groups = [arrays[n : n + calls] for n in range(0, len(arrays) - calls + 1, calls)]
    groups *= -(-16 // len(groups))
    first = torch.from_dlpack(jax.block_until_ready(program(groups[0]))[0])
    rounds = []
    for _ in range(5):
        start = time.perf_counter()
        for group in groups:
            last = program(group)
        jax.block_until_ready(last)
        rounds.append((time.perf_counter() - start) / (len(groups) * calls))
    return statistics.median(rounds) * 1e6, first
