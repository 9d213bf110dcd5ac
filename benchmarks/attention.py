"""Attention's kernels, replayed from a graph beside FlashAttention-2, FlexAttention and cuDNN."""

import math
from collections.abc import Callable
from functools import partial

import torch
from attention_cases import CAP, CASES, Case
from compiled import Function
from compiler import build, get_compile_flags
from jobs import Job, Jobs, attempt, record
from results import Row, Target
from timing import (
    check_and_time,
    contract_error,
    count_sets,
    gpu_alone,
    leave_default_stream,
    make_generator,
    peer_error,
    release_memory,
)
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

# "mma" is ours without wgmma.
OURS = ("ours", "mma")
PEERS = ("flash", "flex", "cudnn")
Tensors = list[torch.Tensor]


def make_flex(case: Case) -> Callable[[Tensors], torch.Tensor]:
    blocks = None
    if case.causal:
        blocks = flex_attention.create_block_mask(
            lambda b, h, i, j: j <= i, None, None, case.queries, case.keys, "cuda"
        )

    def attend(inputs: Tensors) -> torch.Tensor:
        def change(s: torch.Tensor, *place: torch.Tensor) -> torch.Tensor:
            _, head, i, j = place
            return CAP * torch.tanh(s / CAP) + inputs[3][head] * (j - i)

        return flex_attention.flex_attention(*inputs[:3], change if case.changed else None, blocks)

    compiled: Callable[[Tensors], torch.Tensor] = torch.compile(attend, dynamic=False)
    return compiled


def make_peer(name: str, case: Case) -> Callable[[Tensors], torch.Tensor]:
    if name == "flex":
        return make_flex(case)

    def attend(inputs: Tensors) -> torch.Tensor:
        backend = SDPBackend.FLASH_ATTENTION if name == "flash" else SDPBackend.CUDNN_ATTENTION
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                *inputs, is_causal=case.causal, enable_gqa=case.heads != case.key_heads
            )

    return attend


def takes_part(name: str, case: Case) -> bool:
    if case.changed:
        return name in ("ours", "flex")
    return case.queries > 1 or name not in ("mma", "flex")


class Bench:
    """The operands of one case. `Bench(case).time(build(case.source))` times ours."""

    def __init__(self, case: Case) -> None:
        leave_default_stream()
        self.case, generator = case, make_generator()
        self.sets = count_sets(2 * sum(map(math.prod, case.shapes)))
        self.inputs = [case.make_inputs(generator) for _ in range(self.sets)]
        self.outputs = [torch.empty_like(inputs[0]) for inputs in self.inputs]
        self.exact, self.bound = case.expect(self.inputs[0])

    def time(self, function: Function) -> float:
        """Microseconds per call. Raises WrongResultError unless it keeps the contract."""

        def call(n: int) -> torch.Tensor:
            function(self.inputs[n], [self.outputs[n]])
            return self.outputs[n]

        def get_error(output: torch.Tensor) -> float:
            if output.isnan().any():
                return math.inf
            return contract_error(self.case.sample(output), self.exact, self.bound)

        self.outputs[0].fill_(math.nan)
        return check_and_time(call, self.sets, get_error)

    def time_peer(self, peer: Callable[[Tensors], torch.Tensor]) -> float:
        return check_and_time(
            lambda n: peer(self.inputs[n]),
            self.sets,
            lambda output: peer_error(self.case.sample(output), self.exact),
        )


def measure(section: str, case: Case) -> list[Row]:
    targets = [Target(peer, least, of=ours) for ours, peer, least in case.targets]
    row, bench = Row(section, case.name, targets), Bench(case)

    def prepare(name: str) -> Callable[[], float]:
        if name in PEERS:
            peer = make_peer(name, case)
            peer(bench.inputs[0])
            return partial(bench.time_peer, peer)
        arch, *rest = get_compile_flags()
        function = build(case.source, [arch.removesuffix("a") if name == "mma" else arch, *rest])
        function(bench.inputs[0], [bench.outputs[0]])
        return partial(bench.time, function)

    timers = {n: attempt(row, n, prepare, n) for n in (*OURS, *PEERS) if takes_part(n, case)}
    with gpu_alone():
        for name, timer in timers.items():
            if timer:
                record(row, name, timer)
                # The pause lets the clock recover for the next contender.
                release_memory()
    if case.queries > 1 and "ours" in row.times:
        row.notes["our TFLOP/s"] = f"{case.flops / row.times['ours'] / 1e6:.0f}"
    return [row]


def list_decoding() -> Jobs:
    for case in (case for case in CASES if case.queries == 1):
        yield Job(case.name, 4), partial(measure, "decoding", case)


def list_engines() -> Jobs:
    for case in (case for case in CASES if case.queries > 1):
        yield Job(case.name, 12), partial(measure, "engines", case)
