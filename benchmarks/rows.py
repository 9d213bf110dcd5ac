#!/usr/bin/env python3
"""Times rows in common layouts through the PyTorch ops, beside their floors and QuACK."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import softmax_mlir.torch as ours
import stages
import torch
from fused import measure_ceilings
from report import Outcome, format_failures, format_rows, format_share
from timing import (
    DTYPES,
    check_and_time,
    contract_error,
    count_sets,
    leave_default_stream,
    peer_error,
    release_memory,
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


@dataclass
class Result(Outcome):
    case: Case

    def is_missed(self) -> bool:
        peer, least = ("quack", 1 / BEHIND_QUACK) if self.case.has_quack else ("floor", OF_FLOOR)
        return (self.ratio(peer, "ours") or 0) < least


def measure(case: Case, ceilings: dict[str, float]) -> Result:
    result, bench = Result(case), Bench(case, most_sets=256)
    read = bench.inputs[0].nbytes
    is_written = case.op == "softmax"
    result.times["floor"] = 2 * read / ceilings["copy"] if is_written else read / ceilings["read"]
    release_memory()
    for name in ["ours"] + ["quack"] * case.has_quack:
        result.attempt(name, bench.time, name)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    output = parser.parse_args().output
    if not torch.cuda.is_available():
        parser.error("the benchmark needs a CUDA GPU")
    leave_default_stream()
    ceilings = measure_ceilings()
    results = [measure(case, ceilings) for case in CASES]
    rows = [
        [
            r.case.name,
            *map(r.format_cell, ("floor", "ours", "quack")),
            format_share(r.ratio("floor", "ours")),
            "yes" if r.is_missed() else "",
        ]
        for r in results
    ]
    report = f"Microseconds, on {stages.name_device('cuda')}.\n\n"
    report += format_rows(["Case", "floor", "ours", "QuACK", "of floor", "target missed"], rows)
    report += format_failures((r.case.name, r) for r in results)
    print(report)
    stages.save(output / "rows.md", report, results)
    stages.exit_if_failed(results, ["ours"])


if __name__ == "__main__":
    main()
