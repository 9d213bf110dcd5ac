"""Attention on the cpu device, beside PyTorch's on the same cores."""

from dataclasses import dataclass
from functools import partial

import softmax_mlir
import torch
from cpu import Call, compare
from jobs import Job, Jobs
from results import WrongResultError
from torch.nn.functional import scaled_dot_product_attention

NAMES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16", torch.float64: "f64"}
ABSOLUTE = {"f32": 2e-5, "bf16": 2e-2, "f16": 2e-3, "f64": 1e-12}


@dataclass
class Case:
    heads: int
    key_heads: int
    queries: int
    keys: int
    depth: int
    dtype: torch.dtype = torch.float32
    note: str = ""

    def __str__(self) -> str:
        heads = f"{self.heads}/{self.key_heads}" if self.key_heads < self.heads else self.heads
        words = [f"{heads} x {self.queries} x {self.keys} x {self.depth}", NAMES[self.dtype]]
        return ", ".join(words + [self.note] * bool(self.note))


CASES = [
    Case(12, 12, 128, 128, 64),
    Case(12, 12, 1024, 1024, 64),
    Case(12, 12, 1024, 1024, 64, note="causal"),
    Case(12, 12, 1024, 1024, 64, note="bias"),
    Case(12, 12, 1024, 1024, 64, note="heads side by side"),
    Case(32, 32, 512, 512, 128, note="heads side by side"),
    Case(2, 2, 4096, 4096, 128),
    Case(8, 2, 2048, 2048, 128, note="causal"),
    *(Case(4, 4, 1024, 1024, 128, dtype) for dtype in list(NAMES)[1:]),
    Case(12, 12, 8, 1024, 64),
    Case(12, 12, 1, 1024, 64),
    Case(32, 32, 1, 4096, 128),
    Case(32, 8, 1, 4096, 128),
    Case(32, 8, 1, 4096, 128, torch.bfloat16),
]


def compile_attention(case: Case) -> softmax_mlir.Function:
    """Only the size of a head is static."""
    t, bias = f"tensor<?x?x?x{case.depth}x{NAMES[case.dtype]}>", f"tensor<?x?x{NAMES[case.dtype]}>"
    options = {"causal": "causal", "bias": "bias %b"}.get(case.note, "")
    argument, more = (f", %b: {bias}", f", {bias}") if case.note == "bias" else ("", "")
    return softmax_mlir.compile(f"""func.func @f(%q: {t}, %k: {t}, %v: {t}{argument}) -> {t} {{
      %o = softmax.attention %q, %k, %v {options} : {t}, {t}, {t}{more} -> {t}
      return %o : {t}
    }}""")


def prepare(case: Case) -> list[Call]:
    """Ours, then PyTorch's. Each call allocates its result."""
    torch.manual_seed(0)
    sizes = [(case.heads, case.queries), *[(case.key_heads, case.keys)] * 2]
    inputs = [torch.randn(1, *size, case.depth).to(case.dtype) for size in sizes]
    if case.note == "heads side by side":
        inputs = [x.transpose(1, 2).contiguous().transpose(1, 2) for x in inputs]
    if case.note == "bias":
        inputs.append(torch.randn(case.queries, case.keys).to(case.dtype))
    options = {"is_causal": case.note == "causal", "enable_gqa": case.key_heads < case.heads}
    theirs = partial(scaled_dot_product_attention, **options)
    ours = partial(compile_attention(case), *inputs)
    exact = theirs(*(x.double() for x in inputs))
    if not torch.allclose(ours().double(), exact, 0, ABSOLUTE[NAMES[case.dtype]]):
        raise WrongResultError("it differs from PyTorch's in f64")
    return [ours, partial(theirs, *inputs)]


def list_jobs() -> Jobs:
    for case in CASES:
        yield Job(str(case)), partial(compare, "cpu-attention", str(case), partial(prepare, case))
