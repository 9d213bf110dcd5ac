"""The host's share of a call from PyTorch, cached and for the first time."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import peers
import softmax_mlir.torch as ours
import torch
from jobs import Job, Jobs, alone, attempt
from results import Row, Target
from timing import gpu_alone, require_close, take_turns
from torch import Tensor
from torch.nn import functional

# Small enough that the GPU keeps up with the host.
ROWS, WIDTH = 8, 128
CALLS, TURNS = 200, 15
FIRST_SHAPES = [(64, 1000), (512, 50257), (4099, 77)]
Call = Callable[[], Tensor]


@torch.library.custom_op("peer::softmax", mutates_args=())  # type: ignore[misc]
def triton_softmax(x: Tensor, dim: int) -> Tensor:
    """Along the last dimension of a dense tensor. It checks nothing."""
    y = torch.empty_like(x)
    peers.row_kernel[(x.numel() // WIDTH,)](x, y, WIDTH, BLOCK=WIDTH, num_warps=1)
    return y


def keep_output(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(output)


def differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
    return torch._softmax_backward_data(grad, *ctx.saved_tensors, -1, grad.dtype), None


triton_softmax.register_autograd(differentiate, setup_context=keep_output)


def time_turn(call: Call) -> float:
    """Microseconds until a call returns."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) * 1e6 / CALLS


def measure_cached(variant: str) -> list[Row]:
    x = torch.randn(ROWS, WIDTH, device="cuda", requires_grad=variant == "requires_grad")
    scores = x.view(2, 2, -1, WIDTH)
    labels = torch.randint(WIDTH, (ROWS,), device="cuda")
    p, loss = x.softmax(-1), functional.cross_entropy(x, labels)
    cases: dict[str, tuple[Call, Tensor]] = {
        "softmax": (partial(ours.softmax, x, -1), p),
        "softmax, rank 4": (partial(ours.softmax, scores, -1), p.view_as(scores)),
        "logsumexp": (partial(ours.logsumexp, x, -1), x.logsumexp(-1)),
        "cross_entropy (two kernels)": (partial(ours.cross_entropy, x, labels), loss),
    }
    ready: list[tuple[Row, dict[str, Call]]] = []
    for case, own in cases.items():
        row = Row("overhead", case, [Target("triton", 1)], variant)
        contenders = {"ours": own}
        contenders["triton"] = partial(triton_softmax, x, -1), p
        if case == "softmax":
            contenders["eager"] = partial(torch.softmax, x, -1), p
        for name, pair in contenders.items():
            attempt(row, name, lambda call, exact: require_close(call(), exact), *pair)
        ready.append((row, {name: call for name, (call, _) in contenders.items()}))
    with gpu_alone():
        for row, calls in ready:
            take_turns(row, calls, TURNS, time_turn)
    return [row for row, _ in ready]


def start_cuda() -> None:
    torch.zeros(1, device="cuda").item()


def time_first() -> dict[str, float]:
    """Microseconds until each result is there. For a fresh process."""
    times = {}

    def time_call(name: str, call: Call, exact: Tensor) -> Tensor:
        torch.cuda.synchronize()
        start = time.perf_counter()
        found = call()
        torch.cuda.synchronize()
        times[name] = (time.perf_counter() - start) * 1e6
        require_close(found, exact)
        return found

    def get_gradient(loss: Tensor, x: Tensor) -> Tensor:
        return torch.autograd.grad(loss, x)[0]

    for rows, width in FIRST_SHAPES:
        x = torch.randn(rows, width, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        labels, shape = torch.randint(width, (rows,), device="cuda"), f"{rows}x{width}"
        exact = functional.cross_entropy(x.float(), labels)
        time_call(f"softmax, {shape}", partial(ours.softmax, x, -1), x.float().softmax(-1))
        loss = time_call(f"cross_entropy, {shape}", partial(ours.cross_entropy, x, labels), exact)
        time_call(f"its gradient, {shape}", partial(get_gradient, loss, x), get_gradient(exact, x))
    return times


def measure_first() -> list[Row]:
    """With empty caches, ours and the driver's, and then with what that process left in them."""
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        caches = {"SOFTMAX_MLIR_CACHE_DIR": f"{folder}/ours", "CUDA_CACHE_PATH": f"{folder}/cuda"}
        for name in ("ours", "cached"):
            context = multiprocessing.get_context("spawn")
            with mock.patch.dict(os.environ, caches), ProcessPoolExecutor(1, context) as pool:
                pool.submit(start_cuda).result()
                with alone():
                    times[name] = pool.submit(time_first).result()
    return [
        Row("first calls", case, most_microseconds=1e6, times={n: times[n][case] for n in times})
        for case in times["ours"]
    ]


def list_jobs() -> Jobs:
    for variant in ("plain", "requires_grad"):
        yield Job(f"cached, {variant}", 3), partial(measure_cached, variant)
    yield Job("first calls", 25), measure_first
