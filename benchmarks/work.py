"""The fused work that is benchmarked: each kind as IR, in PyTorch, and exactly."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import timing
import torch
from compiler import tensor_type

DTYPES = {**timing.DTYPES, "i64": torch.int64}
# A check looks at about this many elements of an operand at a time.
SAMPLE_ELEMENTS = 1 << 24

Tensors = Sequence[torch.Tensor]
# For each output, the exact `sample` of it in f64, and the error that f32 may have there.
Expected = list[tuple[torch.Tensor, torch.Tensor]]


class Operand(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    def __str__(self) -> str:
        return tensor_type(self.shape, self.dtype)

    @property
    def bytes(self) -> int:
        size: int = DTYPES[self.dtype].itemsize
        return math.prod(self.shape) * size

    def allocate(self) -> torch.Tensor:
        return torch.empty(self.shape, dtype=DTYPES[self.dtype], device="cuda")


def join(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def with_log_bound(exact: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return exact, 4e-6 + 4e-7 * exact.abs()


@dataclass(frozen=True)
class Work(ABC):
    """Logits of `shape` in bf16, reduced along the last axis in f32."""

    shape: tuple[int, ...]

    title: ClassVar[str]
    op: ClassVar[str]
    options: ClassVar[str] = ""
    # The least share of the floor's speed, and the least speedup over each peer that takes part.
    of_floor: ClassVar[float] = 0.85
    over_peers: ClassVar[dict[str, float]] = {"eager": 0, "compile": 1.4}

    @property
    def name(self) -> str:
        return f"{self.title}, {'x'.join(map(str, self.shape))}"

    @property
    def logits(self) -> Operand:
        return Operand(self.shape, "bf16")

    @property
    def inputs(self) -> list[Operand]:
        return [self.logits]

    @property
    def outputs(self) -> list[Operand]:
        return [self.logits]

    @property
    def least_bytes(self) -> int:
        return sum(operand.bytes for operand in self.inputs + self.outputs)

    @property
    def ceiling(self) -> str:
        return "copy" if self.logits in self.outputs else "read"

    @property
    def body(self) -> str:
        """Defines %y0, ... from %x0, ..."""
        xs = [f"%x{n}" for n in range(len(self.inputs))]
        return f"""{self.results} = softmax.{self.op} {join(xs)} axis -1 {self.options}
            : {join(self.inputs)} -> {join(self.outputs)}"""

    @property
    def results(self) -> str:
        return join([f"%y{n}" for n in range(len(self.outputs))])

    @property
    def source(self) -> str:
        arguments = [f"%x{n}: {operand}" for n, operand in enumerate(self.inputs)]
        return f"""func.func @main({join(arguments)}) -> ({join(self.outputs)}) {{
          {self.body}
          return {self.results} : {join(self.outputs)}
        }}"""

    @property
    def sample_size(self) -> int:
        return min(self.shape[0], max(SAMPLE_ELEMENTS // math.prod(self.shape[1:]), 2))

    def sample(self, tensor: torch.Tensor) -> torch.Tensor:
        """Some slices along the first dimension, with the first and the last among them."""
        last, count = self.shape[0] - 1, self.sample_size
        return tensor[[n * last // (count - 1) for n in range(count)]] if tensor.dim() else tensor

    def make_inputs(self, generator: torch.Generator) -> Tensors:
        def fill(x: torch.Tensor) -> torch.Tensor:
            if x.is_floating_point():
                return x.normal_(generator=generator)
            return x.random_(self.shape[-1], generator=generator)

        return [fill(operand.allocate()) for operand in self.inputs]

    @abstractmethod
    def forward(self, *inputs: torch.Tensor) -> Tensors:
        """The work in PyTorch, as far as torch.compile is given it."""

    def run(self, forward: Callable[..., Tensors], inputs: Tensors) -> Tensors:
        """The outputs, by `forward` or by its compiled form."""
        return forward(*inputs)

    @abstractmethod
    def expect(self, *inputs: torch.Tensor) -> Expected: ...


class CrossEntropy(Work):
    title = "Cross-entropy"
    op = "cross_entropy"
    over_peers: ClassVar[dict[str, float]] = {**Work.over_peers, "liger": 1}

    @property
    def inputs(self) -> list[Operand]:
        return [self.logits, Operand(self.shape[:1], "i64")]

    @property
    def outputs(self) -> list[Operand]:
        return [Operand((), "f32")]

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        x, labels = inputs
        return [torch.nn.functional.cross_entropy(x.float(), labels)]

    def expect(self, *inputs: torch.Tensor) -> Expected:
        losses = [
            torch.nn.functional.cross_entropy(x.double(), labels, reduction="none")
            for x, labels in zip(*(each.split(self.sample_size) for each in inputs), strict=True)
        ]
        return [with_log_bound(torch.cat(losses).mean())]


class LossAndGradient(CrossEntropy):
    title = "Loss and gradient"
    op = "cross_entropy_with_grad"

    @property
    def outputs(self) -> list[Operand]:
        return [*super().outputs, self.logits]

    def run(self, forward: Callable[..., Tensors], inputs: Tensors) -> Tensors:
        x = inputs[0].detach().requires_grad_()
        # Keeps the backward pass on the thread that captures the CUDA graph.
        with torch.autograd.set_multithreading_enabled(False):
            (loss,) = forward(x, inputs[1])
            return [loss.detach(), *torch.autograd.grad(loss, x)]

    def expect(self, *inputs: torch.Tensor) -> Expected:
        x, labels = map(self.sample, inputs)
        p, bound = timing.exact_softmax(x, -1)
        hot = torch.zeros_like(p).scatter_(1, labels[:, None], 1)
        rows = self.shape[0]
        return [*super().expect(*inputs), ((p - hot) / rows, (bound + 4e-6 * hot) / rows)]


class Entropy(Work):
    title = "Entropy"
    op = "entropy"

    @property
    def outputs(self) -> list[Operand]:
        return [Operand(self.shape[:1], "f32")]

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        logs = torch.log_softmax(inputs[0].float(), -1)
        return [-(logs.exp() * logs).sum(-1)]

    def expect(self, *inputs: torch.Tensor) -> Expected:
        p, _ = timing.exact_softmax(self.sample(inputs[0]), -1)
        return [with_log_bound(-(p * p.log()).sum(-1))]


class SoftmaxBackward(Work):
    title = "Softmax backward"
    op = "softmax_backward"

    @property
    def inputs(self) -> list[Operand]:
        return [self.logits, self.logits]

    def make_inputs(self, generator: torch.Generator) -> Tensors:
        x, dy = super().make_inputs(generator)
        return [torch.softmax(x, -1), dy]

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        y, dy = inputs
        return [torch.ops.aten._softmax_backward_data(dy, y, -1, y.dtype)]

    def expect(self, *inputs: torch.Tensor) -> Expected:
        y, dy = (self.sample(each).double() for each in inputs)
        terms = y * dy
        magnitude = terms.abs() + y * terms.abs().sum(-1, keepdim=True)
        return [(terms - y * terms.sum(-1, keepdim=True), 4e-6 * magnitude)]


class CausalSoftmax(Work):
    title = "Scale, causal mask, softmax"
    scale = 0.125

    @property
    def body(self) -> str:
        scores, each = Operand(self.shape, "f32"), "affine_map<(h, q, k) -> (h, q, k)>"
        return f"""%empty = tensor.empty() : {scores}
          %scores = linalg.generic {{indexing_maps = [{each}, {each}],
              iterator_types = ["parallel", "parallel", "parallel"]}}
              ins(%x0 : {self.logits}) outs(%empty : {scores}) {{
          ^bb0(%x: bf16, %unused: f32):
            %scale = arith.constant {self.scale} : f32
            %minus_infinity = arith.constant 0xFF800000 : f32
            %wide = arith.extf %x : bf16 to f32
            %scaled = arith.mulf %wide, %scale : f32
            %query = linalg.index 1 : index
            %key = linalg.index 2 : index
            %seen = arith.cmpi ule, %key, %query : index
            %score = arith.select %seen, %scaled, %minus_infinity : f32
            linalg.yield %score : f32
          }} -> {scores}
          %y0 = softmax.softmax %scores axis -1 : {scores} -> {self.logits}"""

    def get_scores(self, x: torch.Tensor) -> torch.Tensor:
        at = torch.arange(x.shape[-1], device=x.device)
        return (x.float() * self.scale).masked_fill(at > at[:, None], -math.inf)

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        return [torch.softmax(self.get_scores(inputs[0]), -1).to(inputs[0].dtype)]

    def expect(self, *inputs: torch.Tensor) -> Expected:
        return [timing.exact_softmax(self.get_scores(self.sample(inputs[0])), -1)]


class TopK(Work):
    k = 8
    title = f"Softmax, then top-{k}"
    op = "topk"
    options = f"k {k}"
    of_floor = 0
    over_peers: ClassVar[dict[str, float]] = {"eager": 5}

    @property
    def outputs(self) -> list[Operand]:
        return [Operand((self.shape[0], self.k), dtype) for dtype in ("bf16", "i64")]

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        return list(torch.softmax(inputs[0], -1).topk(self.k))

    def expect(self, *inputs: torch.Tensor) -> Expected:
        x = self.sample(inputs[0])
        top = x.double().argsort(dim=-1, descending=True, stable=True)[:, : self.k]
        p, bound = (each.gather(-1, top) for each in timing.exact_softmax(x, -1))
        return [(p, bound), (top.double(), torch.zeros_like(p))]


VOCABULARIES = [(8192, 50257), (4096, 128256)]
KINDS: list[type[Work]] = [CrossEntropy, LossAndGradient, Entropy, SoftmaxBackward]
WORK = [
    *(kind(shape) for kind in KINDS for shape in VOCABULARIES),
    CausalSoftmax((32, 2048, 2048)),
    TopK((64, 128256)),
]
