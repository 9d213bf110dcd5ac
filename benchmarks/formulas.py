"""Naive formulas through our backend, beside their hand-stabilized forms through Inductor."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import softmax_mlir.torch._backend  # noqa: F401 (it registers the backend)
import torch
from jobs import Job, Jobs, attempt, record
from results import Row
from timing import gpu_alone, leave_default_stream, require_close, time_calls
from torch import Tensor
from torch.nn import functional

Function = Callable[..., Tensor]
NODES, WIDTH, HEADS, HIDDEN = 1 << 17, 4096, 32, 14336


def divergence(p: Tensor, q: Tensor) -> Tensor:
    return (p * (p / q).log()).sum(1)


def jensen_shannon(x: Tensor, y: Tensor) -> Tensor:
    p, q = x.softmax(1), y.softmax(1)
    middle = (p + q) / 2
    return (divergence(p, middle) + divergence(q, middle)).mean() / 2


def jensen_shannon_by_hand(x: Tensor, y: Tensor) -> Tensor:
    a, b = x.log_softmax(1), y.log_softmax(1)
    middle = torch.logaddexp(a, b) - math.log(2)
    return (a.exp() * (a - middle) + b.exp() * (b - middle)).sum(1).mean() / 2


def mixture(x: Tensor, gates: Tensor) -> Tensor:
    return (x.softmax(2) * gates.softmax(1)[..., None]).sum(1).log()


def mixture_by_hand(x: Tensor, gates: Tensor) -> Tensor:
    return (x.log_softmax(2) + gates.log_softmax(1)[..., None]).logsumexp(1)


def dual(x: Tensor) -> Tensor:
    e = x.exp()
    return (e / e.sum(1, keepdim=True) * (e / e.sum(2, keepdim=True))).log()


def dual_by_hand(x: Tensor) -> Tensor:
    return x.log_softmax(1) + x.log_softmax(2)


def segments(x: Tensor, nodes: Tensor) -> Tensor:
    e = x.exp()
    return e / e.new_zeros(NODES, x.shape[1]).index_add(0, nodes, e)[nodes]


def segments_by_hand(x: Tensor, nodes: Tensor) -> Tensor:
    none = x.new_full((NODES, x.shape[1]), -math.inf)
    top = none.scatter_reduce(0, nodes[:, None].expand_as(x), x.detach(), "amax")
    return segments(x - top[nodes], nodes)


def info_nce(x: Tensor) -> Tensor:
    e = (x / 0.07).exp()
    return -((e.diagonal() / e.sum(0)).log() + (e.diagonal() / e.sum(1)).log()).mean() / 2


def info_nce_by_hand(x: Tensor) -> Tensor:
    labels, x = torch.arange(len(x), device=x.device), x / 0.07
    return (functional.cross_entropy(x, labels) + functional.cross_entropy(x.T, labels)) / 2


def llama_block(x: Tensor, project: Tensor, mix: Tensor, up: Tensor, down: Tensor) -> Tensor:
    def normalize(y: Tensor) -> Tensor:
        return functional.rms_norm(y.float(), (WIDTH,)).to(y.dtype)

    def rotate(y: Tensor) -> Tensor:
        half = y.shape[-1] // 2
        speeds = 1e4 ** -(torch.arange(half, device=y.device) / half)
        angles = torch.arange(y.shape[-2], device=y.device)[:, None] * speeds
        cos, sin = angles.cos().to(y.dtype), angles.sin().to(y.dtype)
        first, second = y.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    heads = (normalize(x) @ project / 64).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
    q, k, v = heads.unbind()
    attended = functional.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
    x = x + attended.transpose(1, 2).flatten(2) @ mix / 64
    gate, value = (normalize(x) @ up / 64).chunk(2, -1)
    return x + (functional.silu(gate) * value) @ down / 128


class Case(NamedTuple):
    naive: Function
    by_hand: Function
    # A shape for each tensor of floats, and a count for the edges' nodes.
    inputs: Sequence[tuple[int, ...] | int]
    dtype: torch.dtype = torch.float32


CASES = {
    "Jensen-Shannon": Case(jensen_shannon, jensen_shannon_by_hand, [(2048, 50257)] * 2),
    "mixture of softmaxes": Case(mixture, mixture_by_hand, [(1024, 8, 32000), (1024, 8)]),
    "dual softmax": Case(dual, dual_by_hand, [(4, 4800, 4800)]),
    "segment softmax": Case(segments, segments_by_hand, [(1 << 22, 8), 1 << 22]),
    "symmetric InfoNCE": Case(info_nce, info_nce_by_hand, [(8192, 8192)]),
    "Llama block": Case(
        llama_block,
        llama_block,
        [
            (2, 2048, WIDTH),
            (WIDTH, 3 * WIDTH),
            (WIDTH, WIDTH),
            (WIDTH, 2 * HIDDEN),
            (HIDDEN, WIDTH),
        ],
        torch.bfloat16,
    ),
}


def make_inputs(case: Case) -> list[Tensor]:
    torch.manual_seed(0)
    return [
        torch.randint(NODES, (each,), device="cuda").sort().values
        if isinstance(each, int)
        else torch.randn(each, dtype=case.dtype, device="cuda", requires_grad=True)
        for each in case.inputs
    ]


def count_saved(function: Function, inputs: Sequence[Tensor]) -> int:
    sizes: dict[int, int] = {}

    def pack(x: Tensor) -> Tensor:
        sizes[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x.detach()

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
        function(*inputs)
    return sum(sizes.values())


def step(function: Function, inputs: Sequence[Tensor], cotangent: Tensor, _: int = 0) -> list[Any]:
    value = function(*inputs)
    variables = [x for x in inputs if x.requires_grad]
    return [value.detach(), *torch.autograd.grad(value, variables, cotangent)]


def compile_both(case: Case) -> dict[str, Function]:
    return {
        "ours": torch.compile(case.naive, backend="softmax_mlir", fullgraph=True, dynamic=False),
        "compile": torch.compile(case.by_hand, fullgraph=True, dynamic=False),
    }


def measure(name: str) -> list[Row]:
    leave_default_stream()
    case = CASES[name]
    forward, both = (Row("formulas", name, variant=each) for each in ("forward", "both"))
    inputs, functions = make_inputs(case), compile_both(case)
    cotangent = torch.randn_like(case.by_hand(*inputs))
    wanted = step(case.by_hand, inputs, cotangent)

    def check(contender: str, function: Function) -> None:
        for found, exact in zip(step(function, inputs, cotangent), wanted, strict=True):
            require_close(found.float(), exact.float())
        both.mebibytes[contender] = count_saved(function, inputs) / 2**20

    for contender, function in functions.items():
        torch.cuda.empty_cache()
        attempt(both, contender, check, contender, function)
    forward.failures |= both.failures
    wanted.clear()
    with gpu_alone():
        for contender, function in functions.items():
            record(forward, contender, time_calls, partial(lambda f, _: f(*inputs), function), 4)
            record(both, contender, time_calls, partial(step, function, inputs, cotangent), 4)
    return [forward, both]


def list_jobs() -> Jobs:
    for name, case in CASES.items():
        # The eager reference keeps several tensors of the inputs' size.
        elements = sum(math.prod(each) for each in case.inputs if not isinstance(each, int))
        gibibytes = 6 * elements * case.dtype.itemsize >> 30
        yield Job(name, 25, gibibytes), partial(measure, name)
