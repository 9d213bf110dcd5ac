"""`sample` beside FlashInfer, and long top-k beside PyTorch, on rows of bf16 logits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import softmax_mlir.torch as ours
import torch
from jobs import Job, Jobs, attempt, record
from results import Row, Target
from timing import check_and_time, count_sets, gpu_alone, leave_default_stream
from torch import Tensor

WORDS, TEMPERATURE = 128256, 0.8
CUTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "top-p 0.9": {"top_p": 0.9},
    "top-k 50, top-p 0.9": {"top_k": 50, "top_p": 0.9},
}
OVER_FLASHINFER = [Target("flashinfer", 3), Target("flashinfer", 4, is_mean=True)]
OVER_EAGER = Target("eager", 2)
# By k and batch.
MICROSECONDS = {(50, 1): 20, (50, 64): 30}
Call = Callable[[Tensor], Tensor]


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


def measure(row: Row, batch: int, calls: dict[str, Call], check: Callable[..., float]) -> list[Row]:
    leave_default_stream()
    sets = count_sets(2 * batch * WORDS, 64)
    inputs = torch.randn(sets, batch, WORDS, device="cuda").mul_(3).bfloat16().unbind()

    def time(call: Call) -> float:
        return check_and_time(lambda n: call(inputs[n]), sets, partial(check, inputs[0]))

    for name, call in calls.items():
        attempt(row, name, call, inputs[0])
    with gpu_alone():
        for name, call in calls.items():
            record(row, name, time, call)
    return [row]


def measure_sampling(name: str, batch: int) -> list[Row]:
    cuts, seed = CUTS[name], torch.zeros(1, dtype=torch.int64, device="cuda")
    calls: dict[str, Call] = {
        "ours": partial(ours.sample, temperature=TEMPERATURE, **cuts),
        "flashinfer": partial(run_flashinfer, cuts, seed),
    }
    row = Row("sampling", f"{name}, {batch}", OVER_FLASHINFER)
    return measure(row, batch, calls, partial(check_tokens, cuts))


def measure_ranking(k: int, batch: int) -> list[Row]:
    calls: dict[str, Call] = {
        "ours": lambda x: ours.softmax_topk(x, k).indices,
        "eager": lambda x: x.softmax(1, dtype=torch.float32).topk(k).indices,
    }
    most = MICROSECONDS.get((k, batch), 0)
    row = Row("top-k", f"{k}, {batch}", [] if most else [OVER_EAGER], most_microseconds=most)
    return measure(row, batch, calls, partial(check_ranking, k))


def list_jobs() -> Jobs:
    for name, cuts in CUTS.items():
        for batch in (1, 64, 256):
            # In the first, FlashInfer builds its library with nvcc.
            job = Job(f"{name}, {batch}", 100 if batch == 1 and not cuts else 1)
            yield job, partial(measure_sampling, name, batch)
    for k in (50, 1024):
        for batch in (1, 64):
            yield Job(f"top-{k}, {batch}"), partial(measure_ranking, k, batch)
