#!/usr/bin/env python3
"""Times `sample` beside FlashInfer, and long top-k beside PyTorch, on rows of bf16 logits."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import softmax_mlir.torch as ours
import stages
import torch
from report import Outcome, format_failures, format_rows
from timing import check_and_time, count_sets, leave_default_stream, release_memory
from torch import Tensor

WORDS, TEMPERATURE = 128256, 0.8
CUTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "top-p 0.9": {"top_p": 0.9},
    "top-k 50, top-p 0.9": {"top_k": 50, "top_p": 0.9},
}
# Over FlashInfer in each case and in the geometric mean, and over PyTorch for the largest k.
EACH, MEAN, OVER_EAGER = 3, 4, 2
# By k and batch.
MICROSECONDS = {(50, 1): 20, (50, 64): 30}
Call = Callable[[Tensor], Tensor]


@dataclass
class Result(Outcome):
    case: str
    batch: int
    k: int = 0

    def is_missed(self) -> bool:
        if most := MICROSECONDS.get((self.k, self.batch)):
            return self.times.get("ours", most + 1) > most
        return (self.ratio("peer", "ours") or 0) < (OVER_EAGER if self.k else EACH)


def run_flashinfer(cuts: dict[str, Any], seed: Tensor, x: Tensor) -> Tensor:
    """Its seed is a tensor, so that a graph can hold the call."""
    from flashinfer import sampling

    stream = {"seed": seed, "offset": seed}
    if "top_k" in cuts:
        return sampling.top_k_top_p_sampling_from_logits(x, **cuts, **stream)
    if cuts:
        return sampling.top_p_sampling_from_probs(
            sampling.softmax(x, TEMPERATURE), **cuts, **stream
        )
    return sampling.sampling_from_logits(x, **stream)


def check_tokens(cuts: dict[str, Any], x: Tensor, tokens: Tensor) -> float:
    """Whether a token lies beyond a cut. A peer may leave the temperature out."""
    x = x.float()
    ahead = x > x.gather(1, tokens.long()[:, None])
    is_kept = ahead.sum(1) < cuts.get("top_k", WORDS)
    is_kept &= (x.softmax(1) * ahead).sum(1) <= cuts.get("top_p", 1) + 1e-4
    return 0 if is_kept.all() else 2


def check_ranking(k: int, x: Tensor, places: Tensor) -> float:
    return 0 if torch.equal(x.gather(1, places), x.topk(k).values) else 2


def measure(result: Result, calls: dict[str, Call], check: Callable[..., float]) -> Result:
    sets = count_sets(2 * result.batch * WORDS, 64)
    inputs = torch.randn(sets, result.batch, WORDS, device="cuda").mul_(3).bfloat16().unbind()
    release_memory()

    def time(call: Call) -> float:
        return check_and_time(lambda n: call(inputs[n]), sets, partial(check, inputs[0]))

    for name, call in calls.items():
        result.attempt(name, time, call)
    return result


def measure_sampling(name: str, batch: int, has_peer: bool = True) -> Result:
    cuts, seed = CUTS[name], torch.zeros(1, dtype=torch.int64, device="cuda")
    calls: dict[str, Call] = {"ours": partial(ours.sample, temperature=TEMPERATURE, **cuts)}
    calls |= {"peer": partial(run_flashinfer, cuts, seed)} if has_peer else {}
    return measure(Result(name, batch), calls, partial(check_tokens, cuts))


def measure_ranking(k: int, batch: int) -> Result:
    calls: dict[str, Call] = {
        "ours": lambda x: ours.softmax_topk(x, k).indices,
        "peer": lambda x: x.softmax(1, dtype=torch.float32).topk(k).indices,
    }
    return measure(Result(f"top-{k}", batch, k), calls, partial(check_ranking, k))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    parser.add_argument("--without-flashinfer", action="store_true")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("the benchmark needs a CUDA GPU")
    leave_default_stream()
    has_peer = not arguments.without_flashinfer
    results = [measure_sampling(name, batch, has_peer) for name in CUTS for batch in (1, 64, 256)]
    ratios = [r.ratio("peer", "ours") or 0 for r in results]
    results += [measure_ranking(k, batch) for k in (50, 1024) for batch in (1, 64)]
    rows = [
        [r.case, str(r.batch), *map(r.format_cell, ("ours", "peer")), "yes" * r.is_missed()]
        for r in results
    ]
    report = f"Microseconds, on {stages.name_device('cuda')}.\n\n"
    report += format_rows(["Case", "Batch", "ours", "FlashInfer, or eager", "target missed"], rows)
    if all(ratios):
        mean = statistics.geometric_mean(ratios)
        report += (
            f"\nOver FlashInfer: {mean:.2f}x in the geometric mean, with a target of {MEAN}x.\n"
        )
    report += format_failures((f"{r.case}, {r.batch}", r) for r in results)
    print(report)
    stages.save(arguments.output / "sampling.md", report, results)
    stages.exit_if_failed(results, ["ours"])


if __name__ == "__main__":
    main()
