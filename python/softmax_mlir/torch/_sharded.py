"""Cross-entropy of logits whose vocabulary is split over a process group.

Each rank reduces its shard to a state: three numbers for each row, then the shard's offset and
width. One all-gather gives every rank all states. Merged, they are enough for the loss and for
each shard's gradient.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, distributed

from ._arguments import (
    as_labels,
    check_float,
    check_labels,
    check_reduction,
    check_tensor,
    get_computing_dtype,
)
from ._layout import Role
from ._operator import Operator
from ._program import Program, TensorType

_STATE = dict.fromkeys(["max", "sum", "logit"], Role.ROW)


def _split(state: Tensor, rows: Sequence[int]) -> tuple[Tensor, ...]:
    """Views of the maxima, sums and labels' logits, and of the offset and width as integers."""
    integer = torch.int64 if state.dtype == torch.float64 else torch.int32
    numbers = state[..., :-2].unflatten(-1, (len(_STATE), *rows)).unbind(state.dim() - 1)
    return *numbers, *state[..., -2:].view(integer).unbind(-1)


class _Partial(Operator):
    _program = Program(
        "cross_entropy_partial",
        {"input": Role.ELEMENT, "target": Role.ROW, "offset": Role.WHOLE},
        _STATE,
    )

    def allocate(self, input: Tensor, target: Tensor, offset: int) -> Tensor:
        check_float("input", input)
        check_labels(target, input.shape[:-1])
        if not 0 <= offset < 2**31:
            raise ValueError(f"offset must be in [0, 2^31), not {offset}")
        size = len(_STATE) * target.numel() + 2
        return input.new_empty(size, dtype=get_computing_dtype(input.dtype))

    def launch(self, state: Tensor, input: Tensor, target: Tensor, offset: int) -> None:
        *numbers, start, width = _split(state, target.shape)
        width.fill_(input.shape[-1])
        self._program.launch((input.dim() - 1,), "", input, target, start.fill_(offset), *numbers)


class _GradientProgram(Program):
    """`(exp(x - max) / sum - [class = label]) * grad`, and 0 for an ignored row.

    No named op takes a finished state, so this is a row program. It has no reduction.
    """

    def write_op(
        self, types: Mapping[str, TensorType], axes: Sequence[int], ignore_index: str
    ) -> str:
        narrow, wide = types["input"].element, types["max"].element
        widen, round = ("extf", "truncf") if narrow != wide else ("bitcast", "bitcast")
        operands = ", ".join(f"%{name}" for name in self.inputs)
        tensors = ", ".join(str(types[name]) for name in self.inputs)
        elements = ", ".join(f"%{name}.i: {types[name].element}" for name in self.inputs)
        return f"""%result = softmax.rows axes {list(axes)} ins({operands} : {tensors})
      outs(%input : {types["result"]}) {{
  ^bb0({elements}):
    %x = arith.{widen} %input.i : {narrow} to {wide}
    %shifted = arith.subf %x, %max.i : {wide}
    %e = math.exp %shifted : {wide}
    %scale = arith.divf %grad.i, %sum.i : {wide}
    %miss = arith.mulf %e, %scale : {wide}
    %hit = arith.subf %miss, %grad.i : {wide}
    %label = arith.index_cast %target.i : {types["target"].element} to index
    %first = arith.index_cast %offset.i : {types["offset"].element} to index
    %wanted = arith.subi %label, %first : index
    %column = softmax.index {axes[0]}
    %is_label = arith.cmpi eq, %column, %wanted : index
    %kept = arith.select %is_label, %hit, %miss : {wide}
    %ignore_index = arith.constant {ignore_index} : index
    %is_ignored = arith.cmpi eq, %label, %ignore_index : index
    %zero = arith.constant 0.0 : {wide}
    %dx = arith.select %is_ignored, %zero, %kept : {wide}
    %stored = arith.{round} %dx : {wide} to {narrow}
    softmax.yield %stored : {narrow}
  }}"""


class _LossesBackward(Operator):
    _program = _GradientProgram(
        "shard_gradient",
        {"input": Role.ELEMENT}
        | dict.fromkeys(["target", "max", "sum", "grad"], Role.ROW)
        | {"offset": Role.WHOLE},
        {"result": Role.ELEMENT},
    )

    def allocate(self, grad: Tensor, input: Tensor, *_: object) -> Tensor:
        return torch.empty_like(input)

    def launch(self, result: Tensor, grad: Tensor, input: Tensor, *args: Any) -> None:
        target, maximum, total, offset, ignore_index = args
        operands = input, target, maximum, total, grad, target.new_full((), offset), result
        self._program.launch((input.dim() - 1,), str(ignore_index), *operands)


def _check_shards(offsets: Tensor, widths: Tensor) -> Tensor:
    """Whether the shards, in any order, cover the classes from 0 on, each once."""
    before = (widths * (offsets < offsets.unsqueeze(1))).sum(1)
    alike = ((widths > 0) & (offsets == offsets.unsqueeze(1))).sum(1)
    fits = ((widths == 0) | ((before == offsets) & (alike == 1))).all()
    # Raising on a GPU would have to wait for it.
    if fits.is_cpu and not fits:
        raise ValueError(
            "offset must be the number of classes before each shard, but shards of widths "
            f"{widths.tolist()} have the offsets {offsets.tolist()}"
        )
    return fits


class _Losses(Operator):
    """Each row's loss, maximum and sum from all states. `input` is only for the gradient."""

    _merge = Program("merge", {f"all_{name}": Role.ELEMENT for name in _STATE}, _STATE)

    def allocate(self, input: Tensor, target: Tensor, states: Tensor, *_: int) -> Any:
        return tuple(states.new_empty(target.shape) for _ in range(3))

    def launch(self, results: tuple[Tensor, ...], *args: Any) -> None:
        _, target, states, _, ignore_index = args
        losses, maximum, total = results
        *numbers, offsets, widths = _split(states, target.shape)
        logit = torch.empty_like(losses)
        self._merge.launch((0,), "", *numbers, maximum, total, logit)
        # Through the sum, a label that no shard holds makes the row's gradient NaN too.
        total.masked_fill_(logit.isnan() | ~_check_shards(offsets, widths), torch.nan)
        torch.sub(maximum, logit, out=losses).add_(total.log())
        losses.masked_fill_(target == ignore_index, 0)

    def keep(self, results: tuple[Tensor, ...], args: Sequence[Any]) -> Sequence[Any]:
        input, target, _, offset, ignore_index = args
        return input, target, *results[1:], offset, ignore_index


_partial_op = _Partial(
    "_sharded_cross_entropy_partial", "(Tensor input, Tensor target, SymInt offset) -> Tensor"
).op
_backward_op = _LossesBackward(
    "_sharded_cross_entropy_backward",
    "(Tensor grad, Tensor input, Tensor target, Tensor max, Tensor sum, SymInt offset,"
    " int ignore_index) -> Tensor",
).op
_losses_op = _Losses(
    "_sharded_cross_entropy",
    "(Tensor input, Tensor target, Tensor states, SymInt offset, int ignore_index)"
    " -> (Tensor, Tensor, Tensor)",
    [_backward_op],
).op


def sharded_cross_entropy(
    input: Tensor,
    target: Tensor,
    group: "distributed.ProcessGroup | None" = None,
    *,
    offset: int | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` of logits whose last dimension, the classes, is split over `group`.

    `input` holds this rank's classes, from `offset` on. By default that is the rank times the
    shard's width, which is right for shards of one width. `target` has the labels among all
    classes, and is the same on every rank, as is the result. The gradient needs no collective.
    """
    check_tensor("input", input)
    check_tensor("target", target)
    check_reduction(reduction)
    if input.dim() == 0:
        raise ValueError("input must have a dimension of classes")
    rank, size = distributed.get_rank(group), distributed.get_world_size(group)
    if rank < 0:
        raise ValueError("group does not hold this process")
    offset = rank * input.shape[-1] if offset is None else offset
    target = as_labels(target)

    state = _partial_op(input.detach(), target, offset)
    states = state.new_empty(size * state.shape[0])
    distributed.all_gather_into_tensor(states, state, group)
    loss, _, _ = _losses_op(input, target, states.view(size, -1), offset, ignore_index)
    if reduction != "none":
        loss = loss.sum()
    if reduction == "mean":
        loss = loss / (target != ignore_index).sum()
    return loss if torch.is_autocast_enabled(input.device.type) else loss.to(input.dtype)
