"""Fused work, beside its floor, PyTorch and Liger."""

import math
from collections.abc import Callable
from functools import partial

import liger
import peers
import torch
from compiled import Function
from compiler import build, get_compile_flags
from floors import add_floor
from jobs import Job, Jobs, attempt, record
from results import Row, list_targets
from timing import (
    check_and_time,
    contract_error,
    count_sets,
    gpu_alone,
    leave_default_stream,
    make_generator,
    peer_error,
)
from work import WORK, Tensors, Work

# Liger comes last, since it overwrites the logits.
PEERS = ("eager", "compile", "liger")
Peer = Callable[[Tensors], Tensors]


def make_peer(name: str, work: Work, example: Tensors) -> Peer:
    if name == "liger":
        run = liger.cross_entropy(example[0], example[1], work.logits in work.outputs)
        return lambda inputs: run(*inputs)
    if name == "compile":
        return partial(work.run, peers.compile_function(work.forward, autotune=False))
    return partial(work.run, work.forward)


def compile_ours(work: Work) -> Function:
    function = build(work.source, get_compile_flags())
    function(work.make_inputs(make_generator()), [each.allocate() for each in work.outputs])
    return function


def compile_peer(name: str, work: Work) -> Peer:
    inputs = work.make_inputs(make_generator())
    peer = make_peer(name, work, inputs)
    if name != "eager":
        peer(inputs)
    return peer


class Bench:
    """The operands of one piece of work. `Bench(work).time(build(work.source))` times ours."""

    def __init__(self, work: Work) -> None:
        leave_default_stream()
        self.work = work
        self.sets, generator = count_sets(work.logits.bytes), make_generator()
        self.inputs = [work.make_inputs(generator) for _ in range(self.sets)]
        self.outputs = [[each.allocate() for each in work.outputs] for _ in range(self.sets)]
        self.expected = work.expect(*self.inputs[0])

    def time(self, function: Function) -> float:
        """Microseconds per call. Raises WrongResultError unless it keeps the contract."""

        def call(n: int) -> Tensors:
            function(self.inputs[n], self.outputs[n])
            return self.outputs[n]

        def get_error(outputs: Tensors) -> float:
            # What is not in the sample must at least have been written.
            if any(each.isnan().any() for each in outputs):
                return math.inf
            pairs = zip(outputs, self.expected, strict=True)
            return max(contract_error(self.work.sample(y), *expected) for y, expected in pairs)

        for each in self.outputs[0]:
            each.fill_(math.nan if each.is_floating_point() else -1)
        return check_and_time(call, self.sets, get_error)

    def time_peer(self, peer: Peer) -> float:
        def get_error(outputs: Tensors) -> float:
            # Indices are left out, since PyTorch breaks ties in any order.
            errors = [
                peer_error(self.work.sample(y) if exact.dim() else y.sum(), exact)
                for y, (exact, _) in zip(outputs, self.expected, strict=True)
                if y.is_floating_point()
            ]
            return max(errors)

        return check_and_time(lambda n: peer(self.inputs[n]), self.sets, get_error)


def measure(work: Work) -> list[Row]:
    leave_default_stream()
    row = Row("fused", work.name, list_targets({"floor": work.of_floor, **work.over_peers}))
    add_floor(row, work.least_bytes, work.ceiling)
    ours = attempt(row, "ours", compile_ours, work)
    ready = {n: attempt(row, n, compile_peer, n, work) for n in PEERS if n in work.over_peers}
    torch.cuda.empty_cache()
    bench = Bench(work)
    with gpu_alone():
        record(row, "ours", bench.time, ours)
        for name, peer in ready.items():
            record(row, name, bench.time_peer, peer)
    return [row]


def list_jobs() -> Jobs:
    for work in WORK:
        yield Job(work.name, 8, gibibytes=8), partial(measure, work)
