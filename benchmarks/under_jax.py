"""Our functions under jax.jit, beside our kernels alone and beside XLA."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import softmax_mlir
import softmax_mlir.jax as ours
import torch
from jobs import Job, Jobs, attempt, record
from results import Row
from timing import gpu_alone, leave_default_stream, require_close, time_calls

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


def prepare_kernel(kernel: Kernel, tensors: dict[str, torch.Tensor]) -> Callable[[], float]:
    """Gives a function that times it, replayed from a CUDA graph."""
    operands, given = (", ".join(sign + name for name in kernel.operands) for sign in "%!")
    results, types = (", ".join(sign + name for name in kernel.results) for sign in ("%new_", "!"))
    parameters = ", ".join(f"%{name}: !{name}" for name in kernel.operands)
    function = softmax_mlir.compile(f"""{ALIASES}func.func @f({parameters}) -> ({types}) {{
      {results} = softmax.{kernel.op} {operands} axis 1 {kernel.options} : {given} -> {types}
      return {results} : {types}
    }}""")
    inputs = [tensors[name] for name in kernel.operands]
    out = function(*inputs)
    return partial(time_calls, lambda _: function(*inputs, out=out), 8)


def measure(name: str) -> list[Row]:
    leave_default_stream()
    case, row = CASES[name], Row("jax", name)
    x = jax.random.normal(jax.random.key(0), (ROWS, WIDTH), "bfloat16") * 3
    labels = jax.random.randint(jax.random.key(1), (ROWS,), 0, WIDTH)
    tensors = {"x": torch.from_dlpack(x), "labels": torch.from_dlpack(labels)}
    tensors["rows"] = torch.ones_like(tensors["x"][:, 0])
    functions = {"ours": jax.jit(case.ours), "jax": jax.jit(case.xla)}

    def check() -> None:
        found, wanted = (jax.tree.leaves(each(x, labels)) for each in functions.values())
        for pair in zip(found, wanted, strict=True):
            own, xla = (torch.from_dlpack(each).float() for each in pair)
            require_close(own, xla, most=0.2)

    attempt(row, "ours", check)
    torch.cuda.empty_cache()
    timers = [prepare_kernel(kernel, tensors) for kernel in case.kernels]
    with gpu_alone():
        record(row, "kernels", lambda: sum(timer() for timer in timers))
        for contender, function in functions.items():
            record(row, contender, time_jitted, function, x, labels)
    return [row]


def list_jobs() -> Jobs:
    for name in CASES:
        yield Job(name, 4, gibibytes=14), partial(measure, name)
