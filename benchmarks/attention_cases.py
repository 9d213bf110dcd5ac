"""The attention that is benchmarked: its shapes, its IR, and its result in f64."""

import math
from dataclasses import dataclass, field

import torch
from compiler import tensor_type

CAP = 50.0
# The queries of each sampled head that are checked.
SAMPLE = 96


@dataclass(frozen=True)
class Case:
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    size: int
    causal: bool = False
    # Whether the scores are soft-capped and then get ALiBi's bias.
    changed: bool = False
    # For each contender of ours and each peer, the least share of the peer's speed.
    targets: tuple[tuple[str, str, float], ...] = field(default=(), compare=False)

    @property
    def name(self) -> str:
        if self.queries == 1:
            heads = f"{self.heads} over {self.key_heads}"
            return f"Decode: {self.batch}, {heads}, {self.keys}, {self.size}"
        name = f"{self.batch}, {self.heads}, {self.keys}, {self.size}"
        return name + ", causal" * self.causal + ", capped, ALiBi" * self.changed

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        keys = (self.batch, self.key_heads, self.keys, self.size)
        return [(self.batch, self.heads, self.queries, self.size), keys, keys]

    @property
    def flops(self) -> float:
        return 4 * math.prod(self.shapes[0]) * self.keys / (2 if self.causal else 1)

    def make_inputs(self, generator: torch.Generator) -> list[torch.Tensor]:
        inputs = [
            torch.randn(shape, dtype=torch.bfloat16, device="cuda", generator=generator)
            for shape in self.shapes
        ]
        slopes = torch.arange(1, self.heads + 1, device="cuda").mul(-8 / self.heads).exp2()
        return inputs + [slopes] * self.changed

    def sample(self, output: torch.Tensor) -> torch.Tensor:
        return output[-1, :: self.heads - 1, self.get_rows()]

    def get_rows(self) -> torch.Tensor:
        return torch.linspace(0, self.queries - 1, min(SAMPLE, self.queries), device="cuda").long()

    def expect(self, inputs: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The sample's exact result, and the error that rounding the weights may add."""
        q = self.sample(inputs[0]).double()
        k, v = (x[-1, :: self.key_heads - 1].double() for x in inputs[1:3])
        scores = q @ k.mT / math.sqrt(self.size)
        distance = torch.arange(self.keys, device="cuda") - self.get_rows()[:, None]
        if self.changed:
            slopes = inputs[3][:: self.heads - 1, None, None]
            scores = CAP * torch.tanh(scores / CAP) + slopes * distance
        if self.causal:
            scores = scores.masked_fill(distance > 0, -math.inf)
        weights = scores.softmax(-1)
        return weights @ v, weights @ v.abs() * 2.0**-8

    @property
    def source(self) -> str:
        q, k, v = (tensor_type(shape, "bf16") for shape in self.shapes)
        if not self.changed:
            return f"""func.func @main(%q: {q}, %k: {k}, %v: {v}) -> {q} {{
              %o = softmax.attention %q, %k, %v {"causal" * self.causal} : {q}, {k}, {v} -> {q}
              return %o : {q}
            }}"""
        slopes = tensor_type([self.heads], "f32")
        spans = ["b, h, i, d", "b, h, j, d", "b, h, j, e", "h", "b, h, i, e"]
        maps = ", ".join(f"affine_map<(b, h, i, j, d, e) -> ({span})>" for span in spans)
        return f"""func.func @main(%Q: {q}, %K: {k}, %V: {v}, %S: {slopes}) -> {q} {{
          %init = tensor.empty() : {q}
          %O = softmax.rows axis 3 side [4, 5] maps [{maps}]
              ins(%Q, %K, %V, %S : {q}, {k}, {v}, {slopes}) outs(%init : {q}) {{
          ^bb0(%q: bf16, %k: bf16, %v: bf16, %slope: f32):
            %scale = arith.constant {self.size**-0.5} : f32
            %cap = arith.constant {CAP} : f32
            %hidden = arith.constant 0xFF800000 : f32
            %dot = softmax.dot %q, %k : bf16, bf16 -> f32
            %scaled = arith.mulf %dot, %scale : f32
            %small = arith.divf %scaled, %cap : f32
            %tanh = math.tanh %small : f32
            %capped = arith.mulf %tanh, %cap : f32
            %i = softmax.index 2
            %j = softmax.index 3
            %apart = arith.subi %j, %i : index
            %steps = arith.index_cast %apart : index to i32
            %distance = arith.sitofp %steps : i32 to f32
            %bias = arith.mulf %distance, %slope : f32
            %biased = arith.addf %capped, %bias : f32
            %seen = arith.cmpi sle, %j, %i : index
            %masked = arith.select %seen, %biased, %hidden : f32
            %e = math.exp {"%masked" if self.causal else "%biased"} : f32
            %l = softmax.sum %e : f32
            %p = arith.divf %e, %l : f32
            %wide = arith.extf %v : bf16 to f32
            %term = arith.mulf %p, %wide : f32
            %sum = softmax.sum %term : f32
            %o = arith.truncf %sum : f32 to bf16
            softmax.yield %o : bf16
          }}
          return %O : {q}
        }}"""


PREFILL = (("ours", "flex", 1.0), ("ours", "cudnn", 0.9), ("mma", "flash", 0.9))
CHANGED = (("ours", "flex", 1.15),)
DECODE = (("ours", "cudnn", 1.0),)
CASES = [
    *(
        Case(4, heads, heads, 4096, 4096, size, causal, changed, CHANGED if changed else PREFILL)
        for changed in (False, True)
        for heads, size in ((16, 128), (32, 64))
        for causal in (False, True)
    ),
    Case(1, 32, 8, 1, 32768, 128, targets=DECODE),
    Case(32, 32, 8, 1, 4096, 128, targets=DECODE),
]
