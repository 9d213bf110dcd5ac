"""Rows in common layouts through the PyTorch ops, beside their floors and QuACK."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import softmax_mlir.torch as ours
import torch
from floors import add_floor
from jobs import Job, Jobs, attempt, record
from results import Row, Target
from timing import (
    DTYPES,
    check_and_time,
    contract_error,
    count_sets,
    gpu_alone,
    leave_default_stream,
    peer_error,
    softmax_error,
)
from torch import Tensor
from work import with_log_bound

BEHIND_QUACK, OF_FLOOR = 1.01, 0.9
# The rows that are checked, at each end.
CHECKED = 4


@dataclass(frozen=True)
class Case:
    op: str
    shape: tuple[int, ...]
    dtype: str = "bf16"
    # What is taken of the last dimension.
    cut: tuple[int, int] | None = None

    @property
    def name(self) -> str:
        cut = f"[:, {self.cut[0]}:{self.cut[1]}]" if self.cut else ""
        return f"{self.op}, {self.dtype}, {'x'.join(map(str, self.shape))}{cut}"

    @property
    def has_quack(self) -> bool:
        return self.op != "entropy" and len(self.shape) == 2 and not self.cut


CASES = [
    *(
        Case("softmax", shape)
        for shape in [(32768, 4096), (1046, 128256), (512, 262144), (64, 128256), (1, 128256)]
    ),
    Case("softmax", (4096, 1024), "f32"),
    Case("cross_entropy", (4096, 128256)),
    Case("softmax", (2670, 50304), cut=(0, 50257)),
    Case("softmax", (2670, 50257), cut=(1, 50257)),
    Case("softmax", (16, 21, 513 * 513)),
    Case("entropy", (8192, 50257)),
    Case("entropy", (4096, 128256)),
]


class Bench:
    """Every op runs along dimension 1."""

    def __init__(self, case: Case, most_sets: int) -> None:
        self.case = case
        whole = torch.randn(case.shape, dtype=DTYPES[case.dtype], device="cuda")
        cut = slice(*(case.cut or [None]))
        sets = count_sets(whole.nbytes, most_sets)
        self.inputs = [whole.clone()[..., cut] for _ in range(sets)]
        self.labels = torch.randint(case.shape[1], case.shape[:1], device="cuda")

    def make_call(self, name: str) -> Callable[[int], Tensor]:
        op, x = self.case.op, self.inputs
        if name == "quack":
            from quack.cross_entropy import cross_entropy_fwd
            from quack.softmax import softmax_fwd

            if op == "softmax":
                return lambda n: softmax_fwd(x[n])
            return lambda n: cross_entropy_fwd(x[n], self.labels)
        if op == "cross_entropy":
            return lambda n: ours.cross_entropy(x[n], self.labels, reduction="none")
        function = getattr(ours, op)
        return lambda n: function(x[n], 1)

    def get_error(self, name: str, result: Tensor) -> float:
        x, y, labels = (
            torch.cat([each[:CHECKED], each[-CHECKED:]])
            for each in (self.inputs[0], result, self.labels)
        )
        logs = x.double().log_softmax(1)
        if self.case.op == "softmax":
            return softmax_error(x, y, 1) if name == "ours" else peer_error(y, logs.exp())
        if self.case.op == "entropy":
            exact = -(logs.exp() * logs).sum(1)
        else:
            exact = -logs.gather(1, labels[:, None])[:, 0]
        return contract_error(y, *with_log_bound(exact)) if name == "ours" else peer_error(y, exact)

    def time(self, name: str) -> float:
        call = self.make_call(name)
        return check_and_time(call, len(self.inputs), lambda y: self.get_error(name, y))


def measure(case: Case) -> list[Row]:
    leave_default_stream()
    target = Target("quack", 1 / BEHIND_QUACK) if case.has_quack else Target("floor", OF_FLOOR)
    row, bench = Row("rows", case.name, [target]), Bench(case, most_sets=256)
    read = bench.inputs[0].nbytes
    add_floor(row, *((2 * read, "copy") if case.op == "softmax" else (read, "read")))
    names = ["ours"] + ["quack"] * case.has_quack
    for name in names:
        attempt(row, name, lambda each: bench.make_call(each)(0), name)
    torch.cuda.empty_cache()
    with gpu_alone():
        for name in names:
            record(row, name, bench.time, name)
    return [row]


def list_jobs() -> Jobs:
    for case in CASES:
        yield Job(case.name, 6 if case.has_quack else 1), partial(measure, case)
