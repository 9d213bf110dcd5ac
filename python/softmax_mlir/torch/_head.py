"""Runs the programs of an output layer, a bounded chunk of logits at a time.

See docs/design.md for the three schedules, and `softmax_mlir._linear` for a token's state.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .. import _linear
from .._function import Function, define
from ._arguments import get_computing_dtype
from ._product_sum import ProductSum
from ._products import get_workspace, make_matrix, multiply, split
from ._program import ELEMENTS

Tensors = Mapping[str, Tensor]
# For the input, the weight and the bias. One that is not wanted is None.
Gradients = Sequence[Tensor | None]

_ALL = slice(None)
# What the fused kernel's partial states take for a token, at most.
_STATE_BYTES = 256 * 4 * len(_linear.STATE)
# With so many tokens to a chunk, adding to the weight's gradient costs little.
_STEP_TOKENS, _MOST_BYTES = 3072, 2 << 30


@functools.cache
def _define(write: Callable[..., str], types: tuple[tuple[str, str], ...], *args: Any) -> Function:
    return define(write(dict(types), *args), names=[name for name, _ in types])


def _run(write: Callable[..., str], inputs: Tensors, *args: Any, out: Any = None) -> Any:
    types = tuple((name, ELEMENTS[each.dtype]) for name, each in inputs.items())
    return _define(write, types, *args)(*inputs.values(), out=out)


def _take(tensors: Tensors, tokens: slice | Tensor, words: slice = _ALL) -> dict[str, Tensor]:
    places = {_linear.TOKEN: tokens, _linear.WORD: words, _linear.DEPTH: _ALL}
    parts = {
        name: each[tuple(places[dim] for dim in _linear.get_dims(name))]
        for name, each in tensors.items()
    }
    if words.start and "labels" in parts:
        parts["labels"] = parts["labels"] - words.start
    return parts


@dataclass(frozen=True)
class Head:
    tensors: Tensors
    """By the names of the programs' operands."""
    options: _linear.Options
    workspace: int
    """0 for the default."""
    places: Tensor | None = None
    """The numbers of the tokens, if ignored ones were left out."""

    @property
    def _input(self) -> Tensor:
        return self.tensors["input"]

    @property
    def _wide(self) -> torch.dtype:
        return get_computing_dtype(self._input.dtype)

    @property
    def _is_fused(self) -> bool:
        return bool(self._input.is_cuda and self._input.dtype != self._wide)

    @property
    def _parts(self) -> list[str]:
        return _linear.list_state("labels" in self.tensors, self.options)

    def _get_workspace(self, wanted: int = 0) -> int:
        """On a GPU, the default grows to what is `wanted`, up to a limit."""
        least = get_workspace(self.workspace, self._input.device)
        grows = self._input.is_cuda and not self.workspace
        return max(least, min(wanted, _MOST_BYTES)) if grows else least

    def compact(self) -> "Head":
        """Leaves the ignored tokens out if the host knows them."""
        tensors, device = dict(self.tensors), self._input.device
        if "ignored" not in tensors or not tensors["ignored"].is_cpu:
            return self
        ignored = tensors.pop("ignored")
        if not ignored.any():
            return replace(self, tensors=tensors)
        places = (~ignored).nonzero()[:, 0].to(device, non_blocking=True)
        return replace(self, tensors=_take(tensors, places), places=places)

    def _spread(self, own: Tensor, whole: Tensor) -> None:
        if self.places is not None:
            whole.index_copy_(0, self.places, own)

    def _get_room(self, whole: Tensor) -> Tensor:
        """Where values per token go, until `_spread` moves them."""
        if self.places is None:
            return whole
        return whole.zero_().new_empty((len(self.places), *whole.shape[1:]))

    def _add_logits(self, part: Tensors) -> dict[str, Tensor]:
        others = dict(part)
        input, weight = others.pop("input"), others.pop("weight")
        logits = make_matrix(input, len(input), len(weight), self._wide)
        return {"logits": multiply(logits, input, weight.T), **others}

    def _select(self, part: Tensors, *more: str) -> dict[str, Tensor]:
        return {name: x for name, x in part.items() if name in _linear.OPERANDS or name in more}

    def _write_gradient(self, operands: Tensors, shape: tuple[int, int]) -> Tensor:
        dtype = self._input.dtype
        gradient = make_matrix(self._input, *shape, dtype)
        inputs = self._select(operands, "pivot", *_linear.SLOPES)
        _run(_linear.write_gradient, inputs, self.options, ELEMENTS[dtype], out=gradient)
        return gradient

    def _count_bytes(self, is_fused: bool) -> int:
        """For a logit and its gradient."""
        return int(self._input.itemsize + (0 if is_fused else self._wide.itemsize))

    def find_state(self, whole: Tensor) -> None:
        """Fills a row for each part of the state."""
        state, words = self._get_room(whole.T), len(self.tensors["weight"])
        if self.places is not None:
            whole[self._parts.index("total")] = 1
        each = _STATE_BYTES if self._is_fused else max(words, 1) * self._wide.itemsize
        for tokens in split(len(state), self._get_workspace() // each):
            part = _take(self.tensors, tokens)
            part = part if self._is_fused else self._add_logits(part)
            _run(_linear.write_state, part, self.options, out=state[tokens].unbind(1))
        self._spread(state, whole.T)

    def _find_headroom(self) -> Tensor:
        """A power of 2 that brings the largest gradient of a logit near the top of float16."""
        rate = 1 / self.options.temperature
        bound = sum(self.tensors[n].abs() for n in _linear.SLOPES if n in self.tensors)
        bound = bound * max(rate, 1)
        for name in ("class_weight", "probabilities"):
            if name in self.tensors and self.tensors[name].numel():
                bound = bound * torch.linalg.vector_norm(self.tensors[name], math.inf).clamp(1)
        largest = torch.cat([bound.nan_to_num(0, 0), bound.new_zeros(1)]).max().float()
        return torch.ldexp(largest.new_ones(()), (14 - largest.frexp().exponent).clamp(max=100))

    def find_gradients(self, gradients: Gradients) -> None:
        """From the pivot and the slopes, by computing the logits again."""
        tensors, (for_input, for_weight, for_bias) = dict(self.tensors), gradients
        count, (words, depth) = len(self._input), tensors["weight"].shape
        scale = self._find_headroom() if self._input.dtype == torch.float16 else None
        if scale is not None:
            tensors |= {n: tensors[n] * scale for n in _linear.SLOPES if n in tensors}
        each = self._count_bytes(self._is_fused)
        room = self._get_workspace() // each
        blocks = split(count, max(math.isqrt(room), room // max(words, 1)))
        per_word = blocks[0].stop * each + (depth + 1) * self._wide.itemsize
        new = functools.partial(self._input.new_empty, dtype=self._wide)
        input_sum = None if for_input is None else new((count, depth))

        def store(result: Tensor, total: Tensor) -> None:
            result.copy_(total if scale is None else total.div_(scale))

        for slab in split(words, self._get_workspace() // per_word):
            size = slab.stop - slab.start
            sums = [
                (result.view(words, width)[slab], new((size, width)), is_bias)
                for result, width, is_bias in ((for_weight, depth, False), (for_bias, 1, True))
                if result is not None
            ]
            for tokens in blocks:
                part = _take(tensors, tokens, slab)
                shape = len(part["input"]), size
                gradient = self._write_gradient(
                    part if self._is_fused else self._add_logits(part), shape
                )
                if input_sum is not None:
                    multiply(input_sum[tokens], gradient, part["weight"], slab.start > 0)
                for _, total, is_bias in sums:
                    multiply(total, gradient.T, _get_factor(part, is_bias), tokens.start > 0)
                del gradient
            while sums:
                store(*sums.pop()[:2])
        if for_input is not None and input_sum is not None:
            store(own := self._get_room(for_input), input_sum)
            self._spread(own, for_input)

    def _take_plain_step(self, part: Tensors, loss: "Loss", state: Tensor) -> tuple[Tensor, None]:
        operands = self._add_logits(part)
        _run(_linear.write_state, self._select(operands), self.options, out=state.unbind())
        slopes = loss.find_slopes(dict(zip(self._parts, state, strict=True)), part.get("hit"))
        operands |= {"pivot": state[0], **slopes}
        return self._write_gradient(operands, operands["logits"].shape), None

    def _take_fused_step(self, part: Tensors, loss: "Loss", state: Tensor) -> tuple[Tensor, Tensor]:
        """The logits' gradient is the matrix that it gives, times a factor for each token."""
        input, weight = part["input"], part["weight"]
        labels = part["labels"].clamp(0, len(weight) - 1).long()
        own = {"logits": input, "probabilities": weight.index_select(0, labels)}
        own |= {"own_bias": part["bias"][labels]} if "bias" in part else {}
        inputs = self._select(part, "hit") | {"guess": _run(_linear.write_guess, own, self.options)}
        del own
        inputs.pop("class_weight", None)
        inputs["scale"] = loss.scale
        inputs |= {"z_scale": loss.scale * (2 * loss.z_loss)} if loss.z_loss else {}
        matrix = make_matrix(input, len(input), len(weight), input.dtype)
        out = (*state.unbind(), None, None, matrix)
        *_, factor, at_label, _ = _run(_linear.write_step, inputs, self.options, out=out)
        return matrix.scatter_(1, labels[:, None], at_label[:, None]), factor

    def take_step(self, loss: "Loss", gradients: Gradients) -> Tensor:
        """The sum of the tokens' losses, and the gradients of that scaled, in three products."""
        for_input, for_weight, for_bias = gradients
        words = len(self.tensors["weight"])
        is_fused = self._is_fused and not self.options.has_shares and words > 0
        each = max(words, 1) * self._count_bytes(is_fused)
        chunks = split(len(self._input), self._get_workspace(each * _STEP_TOKENS) // each)
        own = None if for_input is None else self._get_room(for_input)
        weight_sum = None if for_weight is None else ProductSum(for_weight, len(chunks))
        new = functools.partial(self._input.new_empty, dtype=self._wide)
        bias_sum, state = new((words, 1)), new((len(self._parts), len(self._input)))
        for tokens in chunks:
            part = _take(self.tensors, tokens)
            step = self._take_fused_step if is_fused else self._take_plain_step
            matrix, factor = step(part, loss, state[:, tokens])
            if own is not None:
                total = multiply(new(own[tokens].shape), matrix, part["weight"])
                _scale_rows(total, part, factor, own[tokens])
                del total
            if weight_sum:
                weight_sum.add(matrix.T, _get_factor(part, False, factor))
            if for_bias is not None:
                multiply(bias_sum, matrix.T, _get_factor(part, True, factor), tokens.start > 0)
            del matrix
        if for_input is not None:
            self._spread(own, for_input)
        if for_bias is not None:
            for_bias.copy_(bias_sum[:, 0])
        parts = dict(zip(self._parts, state, strict=True))
        return loss.evaluate(parts, self.tensors.get("hit"), self.tensors.get("ignored")).sum()


def _scale_rows(x: Tensor, part: Tensors, factor: Tensor | None, out: Tensor) -> Tensor:
    if factor is None:
        return out.copy_(x)
    inputs = {"logits": x, "factor": factor} | {n: part[n] for n in ("ignored",) if n in part}
    return _run(_linear.write_scaled, inputs, ELEMENTS[out.dtype], out=out)


def _get_factor(part: Tensors, is_bias: bool, scale: Tensor | None = None) -> Tensor:
    """What the logits' gradient meets for the weight's or the bias's. Ignored rows may hold NaN."""
    x = part["input"].new_ones((len(part["input"]), 1)) if is_bias else part["input"]
    if scale is not None:
        return _scale_rows(x, part, scale, x.new_empty(x.shape))
    return x.masked_fill(part["ignored"][:, None], 0) if "ignored" in part else x


@dataclass(frozen=True)
class Loss:
    """Cross-entropy from a state. A token's `hit` is the weight of its label's term."""

    even: float | Tensor
    """The weight of the term of the shares."""
    z_loss: float
    scale: float | Tensor = 1.0
    """The gradient of each token's loss."""

    def evaluate(self, state: Tensors, hit: Tensor | None, ignored: Tensor | None) -> Tensor:
        pivot, log = state["pivot"], state["total"].log()
        terms = []
        if hit is not None:
            terms.append(hit * ((pivot - state["picked"]) + log).where(hit != 0, 0))
        if "spread" in state:
            terms.append(self.even * (state["mass"] * log - state["spread"]))
        if self.z_loss:
            terms.append(self.z_loss * (pivot + log).square())
        losses = functools.reduce(torch.add, terms)
        return losses if ignored is None else losses.masked_fill(ignored, 0)

    def find_slopes(self, state: Tensors, hit: Tensor | None) -> dict[str, Tensor]:
        total, slopes, terms = state["total"], {}, []
        if hit is not None:
            slopes["picked_slope"] = hit * -self.scale
            terms.append(hit)
        if "spread" in state:
            slopes["spread_slope"] = torch.ones_like(total) * (-self.even * self.scale)
            terms.append(self.even * state["mass"])
        if self.z_loss:
            terms.append(2 * self.z_loss * (state["pivot"] + total.log()))
        return {"total_slope": functools.reduce(torch.add, terms) * self.scale / total, **slopes}
