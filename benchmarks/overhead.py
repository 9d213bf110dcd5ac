#!/usr/bin/env python3
"""Times the host's share of a call from PyTorch, cached and for the first time. Writes tables."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import peers
import softmax_mlir.torch as ours
import stages
import torch
from report import Outcome, format_rows
from timing import WrongResultError, peer_error
from torch import Tensor
from torch.nn import functional

# Small enough that the GPU keeps up with the host.
ROWS, WIDTH = 8, 128
CALLS, ROUNDS = 200, 50
FIRST_SHAPES = [(64, 1000), (512, 50257), (4099, 77)]
Call = Callable[[], Tensor]


@torch.library.custom_op("peer::softmax", mutates_args=())  # type: ignore[misc]
def triton_softmax(x: Tensor, dim: int) -> Tensor:
    """Along the last dimension of a dense tensor. It checks nothing."""
    if x.is_cpu:
        return x.softmax(dim)
    y = torch.empty_like(x)
    peers.row_kernel[(x.numel() // WIDTH,)](x, y, WIDTH, BLOCK=WIDTH, num_warps=1)
    return y


def keep_output(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(output)


def differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
    return torch._softmax_backward_data(grad, *ctx.saved_tensors, -1, grad.dtype), None


triton_softmax.register_autograd(differentiate, setup_context=keep_output)


def check(name: str, found: Tensor, exact: Tensor) -> None:
    if not peer_error(found.detach(), exact.detach()) <= 1:
        raise WrongResultError(name)


def time_cached(device: str, requires_grad: bool) -> Outcome:
    """Median microseconds until a call returns. The contenders take turns."""
    x = torch.randn(ROWS, WIDTH, device=device, requires_grad=requires_grad)
    scores = x.view(2, 2, -1, WIDTH)
    labels = torch.randint(WIDTH, (ROWS,), device=device)
    p, loss = x.softmax(-1), functional.cross_entropy(x, labels)
    cases: dict[str, tuple[Call, Tensor]] = {
        "Triton softmax in a custom op": (partial(triton_softmax, x, -1), p),
        "our softmax": (partial(ours.softmax, x, -1), p),
        "our softmax, rank 4": (partial(ours.softmax, scores, -1), p.view_as(scores)),
        "our logsumexp": (partial(ours.logsumexp, x, -1), x.logsumexp(-1)),
        "our cross_entropy (two kernels)": (partial(ours.cross_entropy, x, labels), loss),
        "torch.softmax": (partial(torch.softmax, x, -1), p),
    }
    for name, (call, exact) in cases.items():
        check(name, call(), exact)

    def time_round(call: Call) -> float:
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        return (time.perf_counter() - start) * 1e6 / CALLS

    rounds = [{name: time_round(call) for name, (call, _) in cases.items()} for _ in range(ROUNDS)]
    return Outcome(times={name: statistics.median(each[name] for each in rounds) for name in cases})


def time_first(device: str) -> Outcome:
    """Microseconds until the result is there. For a fresh process."""
    outcome, synchronize = Outcome(), torch.get_device_module(device).synchronize

    def time_call(name: str, call: Call, exact: Tensor) -> Tensor:
        synchronize()
        start = time.perf_counter()
        found = call()
        synchronize()
        outcome.times[name] = (time.perf_counter() - start) * 1e6
        check(name, found, exact)
        return found

    def get_gradient(loss: Tensor, x: Tensor) -> Tensor:
        return torch.autograd.grad(loss, x)[0]

    for rows, width in FIRST_SHAPES:
        x = torch.randn(rows, width, device=device, dtype=torch.bfloat16, requires_grad=True)
        labels, shape = torch.randint(width, (rows,), device=device), f"{rows}x{width}"
        exact = functional.cross_entropy(x.float(), labels)
        time_call(f"softmax, {shape}", partial(ours.softmax, x, -1), x.float().softmax(-1))
        loss = time_call(f"cross_entropy, {shape}", partial(ours.cross_entropy, x, labels), exact)
        time_call(f"its gradient, {shape}", partial(get_gradient, loss, x), get_gradient(exact, x))
    return outcome


def time_first_in_processes(device: str) -> list[Outcome]:
    """With empty caches, ours and the driver's, and then with what that process left in them."""
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SOFTMAX_MLIR_CACHE_DIR=f"{folder}/ours", CUDA_CACHE_PATH=f"{folder}/cuda")
        for _ in range(2):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                outcomes.append(pool.submit(time_first, device).result())
    return outcomes


def format_report(device: str, cached: list[Outcome], first: list[Outcome]) -> str:
    peer = next(iter(cached[0].times))
    cached_rows = [[name, *(each.format_cell(name) for each in cached)] for name in cached[0].times]
    first_rows = [
        [name, *(f"{each.times[name] / 1000:.1f}" for each in first)] for name in first[0].times
    ]
    missed = [
        name
        for name in cached[0].times
        if name.startswith("our") and any(each.times[name] > each.times[peer] for each in cached)
    ]
    missed += [name for name, microseconds in first[0].times.items() if microseconds >= 1e6]
    stand_in = " The custom op holds PyTorch's kernel, as Triton needs a GPU." * (device == "cpu")
    return f"""\
Microseconds on the host for a cached call on {stages.name_device(device)}.{stand_in}

{format_rows(["Call", "plain", "requires_grad"], cached_rows)}
Milliseconds for the first call on each shape in bf16, in this order, in a new process.

{format_rows(["Call", "empty caches", "filled caches"], first_rows)}
The targets are the custom op's time and 1 s. Missed: {"; ".join(missed) or "none"}.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    args = parser.parse_args()
    cached = [time_cached(args.device, requires_grad) for requires_grad in (False, True)]
    first = time_first_in_processes(args.device)
    report = format_report(args.device, cached, first)
    stages.save(args.output / "overhead.md", report, cached + first)
    print(report)


if __name__ == "__main__":
    main()
