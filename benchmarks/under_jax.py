#!/usr/bin/env python3
"""Times our functions under jax.jit, beside our kernels alone and beside XLA."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import softmax_mlir
import softmax_mlir.jax as ours
import stages
import torch
from report import format_rows
from timing import WrongResultError, leave_default_stream, peer_error, time_calls

ROWS, WIDTH = 4096, 128256
ALIASES = f"""!x = tensor<{ROWS}x{WIDTH}xbf16>
!labels = tensor<{ROWS}xi32>
!rows = tensor<{ROWS}xbf16>
!one = tensor<bf16>
"""


def loss_in_xla(x: Any, labels: Any) -> Any:
    picked = jnp.take_along_axis(x, labels[:, None], 1)[:, 0]
    return (jax.nn.logsumexp(x.astype("float32"), 1) - picked).mean()


def naive_loss(x: Any, labels: Any) -> Any:
    e = jnp.exp(x.astype("float32"))
    return -jnp.log(jnp.take_along_axis(e / e.sum(1, keepdims=True), labels[:, None], 1)).mean()


class Kernel(NamedTuple):
    """An op with its options, and the aliases of its types."""

    op: str
    operands: Sequence[str]
    results: Sequence[str]
    options: str = ""


class Case(NamedTuple):
    ours: Callable[..., Any]
    xla: Callable[..., Any]
    kernels: Sequence[Kernel]


TWO_KERNELS = [
    Kernel("cross_entropy", ["x", "labels"], ["rows"], "reduction none"),
    Kernel("cross_entropy_backward", ["x", "labels", "rows"], ["x"], "reduction none"),
]
CASES = {
    "softmax": Case(
        lambda x, _: ours.softmax(x),
        lambda x, _: jax.nn.softmax(x.astype("float32")).astype(x.dtype),
        [Kernel("softmax", ["x"], ["x"])],
    ),
    'loss and gradient, `reduction="mean"`': Case(
        jax.value_and_grad(partial(ours.cross_entropy, reduction="mean")),
        jax.value_and_grad(loss_in_xla),
        [Kernel("cross_entropy_with_grad", ["x", "labels"], ["one", "x"])],
    ),
    "loss per row, `.mean()`, and gradient": Case(
        jax.value_and_grad(lambda x, labels: ours.cross_entropy(x, labels).mean()),
        jax.value_and_grad(loss_in_xla),
        TWO_KERNELS,
    ),
    "naive loss and gradient through `compile`": Case(
        jax.value_and_grad(ours.compile(naive_loss)), jax.value_and_grad(loss_in_xla), TWO_KERNELS
    ),
}


def time_jitted(function: Callable[..., Any], *args: Any, calls: int = 20) -> float:
    """By the clock. Calls are enqueued faster than they run, so the GPU never waits."""
    rounds = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(calls):
            results = function(*args)
        jax.block_until_ready(results)
        rounds.append((time.perf_counter() - start) / calls * 1e6)
    return statistics.median(rounds)


def time_kernel(kernel: Kernel, tensors: dict[str, torch.Tensor]) -> float:
    """Replayed from a CUDA graph."""
    operands, given = (", ".join(sign + name for name in kernel.operands) for sign in "%!")
    results, types = (", ".join(sign + name for name in kernel.results) for sign in ("%new_", "!"))
    parameters = ", ".join(f"%{name}: !{name}" for name in kernel.operands)
    function = softmax_mlir.compile(f"""{ALIASES}func.func @f({parameters}) -> ({types}) {{
      {results} = softmax.{kernel.op} {operands} axis 1 {kernel.options} : {given} -> {types}
      return {results} : {types}
    }}""")
    inputs = [tensors[name] for name in kernel.operands]
    out = function(*inputs)
    return time_calls(lambda _: function(*inputs, out=out), 8)


def main() -> None:
    args = stages.parse_arguments(argparse.ArgumentParser(description=__doc__))
    leave_default_stream()
    x = jax.random.normal(jax.random.key(0), (ROWS, WIDTH), "bfloat16") * 3
    labels = jax.random.randint(jax.random.key(1), (ROWS,), 0, WIDTH)
    tensors = {"x": torch.from_dlpack(x), "labels": torch.from_dlpack(labels)}
    tensors["rows"] = torch.ones_like(tensors["x"][:, 0])
    rows = []
    for name, case in CASES.items():
        if args.match not in name:
            continue
        functions = [jax.jit(each) for each in (case.ours, case.xla)]
        found, wanted = (jax.tree.leaves(each(x, labels)) for each in functions)
        for pair in zip(found, wanted, strict=True):
            if not peer_error(*(torch.from_dlpack(each).float() for each in pair)) <= 0.2:
                raise WrongResultError(f"{name}: XLA computes something else")
        alone = sum(time_kernel(kernel, tensors) for kernel in case.kernels)
        own, xla = (time_jitted(each, x, labels) for each in functions)
        figures = [f"{each:.0f}" for each in (alone, own, xla)]
        rows.append([name, *figures, f"{own / alone - 1:+.1%}", f"{xla / own:.2f}x"])
    head = ["Work", "kernels alone", "ours", "XLA", "over the kernels", "over XLA"]
    report = f"Microseconds on {stages.name_device('cuda')}.\n\n{format_rows(head, rows)}"
    stages.save(args.output / "jax.md", report, [])
    print(report)


if __name__ == "__main__":
    main()
