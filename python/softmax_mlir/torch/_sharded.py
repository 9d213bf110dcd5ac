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
from ._program import Binding, Program, TensorType, write_names, write_types
from ._saved import call_watched

_STATE = dict.fromkeys(["max", "sum", "logit"], Role.ROW)


class _Partial(Operator):
    _program = Program(
        "cross_entropy_partial",
        {"input": Role.ELEMENT, "target": Role.ROW, "offset": Role.WHOLE},
        _STATE,
    )

    def allocate(self, input: Tensor, target: Tensor, offset: Tensor) -> tuple[Tensor, ...]:
        check_float("input", input)
        check_labels(target, input.shape[:-1])
        dtype = get_computing_dtype(input.dtype)
        return tuple(input.new_empty(target.shape, dtype=dtype) for _ in _STATE)

    def bind(self, state: tuple[Tensor, ...], input: Tensor, *others: Tensor) -> Binding:
        return self._program.bind([input.dim() - 1], "", input, *others, *state)


class _Merge(Operator):
    _program = Program("merge", {f"all_{name}": Role.ELEMENT for name in _STATE}, _STATE)

    def allocate(self, *states: Tensor) -> tuple[Tensor, ...]:
        return tuple(each.new_empty(each.shape[1:]) for each in states)

    def bind(self, merged: tuple[Tensor, ...], *states: Tensor) -> Binding:
        return self._program.bind([0], "", *states, *merged)


class _LossProgram(Program):
    """`(max - logit) + log(sum)`, and 0 for an ignored row.

    No shard can tell that a label is out of range, so that is checked here.
    """

    def write_op(
        self, types: Mapping[str, TensorType], axes: Sequence[int], ignore_index: str
    ) -> str:
        wide = types["max"].element
        operands, tensors = write_names(self.inputs), write_types(types[n] for n in self.inputs)
        elements = ", ".join(f"%{name}.i: {types[name].element}" for name in self.inputs)
        return f"""%result = softmax.rows axes [] ins({operands} : {tensors})
      outs(%max : {types["result"]}) {{
  ^bb0({elements}):
    %label = arith.index_cast %target.i : {types["target"].element} to index
    %count = arith.index_cast %classes.i : i64 to index
    %ignore_index = arith.constant {ignore_index} : index
    %is_ignored = arith.cmpi eq, %label, %ignore_index : index
    softmax.check_index "label" %label below %count unless %is_ignored
    %gap = arith.subf %max.i, %logit.i : {wide}
    %log = math.log %sum.i : {wide}
    %kept = arith.addf %gap, %log : {wide}
    %zero = arith.constant 0.0 : {wide}
    %loss = arith.select %is_ignored, %zero, %kept : {wide}
    softmax.yield %loss : {wide}
  }}"""


class _Loss(Operator):
    _program = _LossProgram(
        "shard_loss",
        dict.fromkeys([*_STATE, "target"], Role.ELEMENT) | {"classes": Role.WHOLE},
        {"result": Role.ELEMENT},
    )

    def allocate(self, maximum: Tensor, *_: object) -> Tensor:
        return torch.empty_like(maximum)

    def bind(self, result: Tensor, *args: Any) -> Binding:
        *tensors, ignore_index = args
        return self._program.bind([], str(ignore_index), *tensors, result)


class _GradientProgram(Program):
    """`(exp(x - max) / sum - [class = label]) * grad`, and 0 for an ignored row.

    No named op takes a finished state, so this is a row program. It has no reduction.
    """

    def write_op(
        self, types: Mapping[str, TensorType], axes: Sequence[int], ignore_index: str
    ) -> str:
        narrow, wide = types["input"].element, types["max"].element
        widen, round = ("extf", "truncf") if narrow != wide else ("bitcast", "bitcast")
        operands, tensors = write_names(self.inputs), write_types(types[n] for n in self.inputs)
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


class _Backward(Operator):
    _program = _GradientProgram(
        "shard_gradient",
        {"input": Role.ELEMENT}
        | dict.fromkeys(["grad", "target", "max", "sum"], Role.ROW)
        | {"offset": Role.WHOLE},
        {"result": Role.ELEMENT},
    )

    def allocate(self, grad: Tensor, input: Tensor, *_: object) -> Tensor:
        return torch.empty_like(input)

    def bind(self, result: Tensor, grad: Tensor, input: Tensor, *args: Any) -> Binding:
        *others, ignore_index = args
        return self._program.bind(
            [input.dim() - 1], str(ignore_index), input, grad, *others, result
        )


_partial_op = _Partial(
    "_cross_entropy_partial",
    "(Tensor input, Tensor target, Tensor offset) -> (Tensor, Tensor, Tensor)",
).op
_merge_op = _Merge(
    "_merge", "(Tensor max, Tensor sum, Tensor logit) -> (Tensor, Tensor, Tensor)"
).op
_loss_op = _Loss(
    "_sharded_cross_entropy",
    "(Tensor max, Tensor sum, Tensor logit, Tensor target, Tensor classes, int ignore_index)"
    " -> Tensor",
).op
_backward_op = _Backward(
    "_sharded_cross_entropy_backward",
    "(Tensor grad, Tensor input, Tensor target, Tensor max, Tensor sum, Tensor offset,"
    " int ignore_index) -> Tensor",
).op


class _ShardedCrossEntropy(torch.autograd.Function):  # type: ignore[misc]
    """Each row's loss from the merged state. `input` is there for its gradient."""

    @staticmethod
    def forward(
        context: Any,
        input: Tensor,
        target: Tensor,
        maximum: Tensor,
        total: Tensor,
        logit: Tensor,
        offset: Tensor,
        classes: Tensor,
        ignore_index: int,
    ) -> Tensor:
        context.save_for_backward(input, target, maximum, total, offset)
        context.ignore_index = ignore_index
        return _loss_op(maximum, total, logit, target, classes, ignore_index)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gradient = _backward_op(grad, *context.saved_tensors, context.ignore_index)
        return gradient, None, None, None, None, None, None, None


def _gather(
    state: Sequence[Tensor], offset: Tensor, width: int, group: "distributed.ProcessGroup | None"
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Every rank's state, offset and width. They travel as integers of the floats' size."""
    dtype, size = state[0].dtype, distributed.get_world_size(group)
    parts = [each.view(offset.dtype) for each in state] + [offset, offset.new_full((), width)]
    own = torch.cat([each.flatten() for each in parts])
    gathered = own.new_empty(size * own.shape[0])
    distributed.all_gather_into_tensor(gathered, own, group)
    gathered = gathered.view(size, -1)
    states = gathered.view(dtype)[:, :-2].unflatten(1, (len(state), *state[0].shape))
    return list(states.unbind(1)), gathered[:, -2], gathered[:, -1]


_gather_eagerly = torch.compiler.disable(
    _gather, reason="PyTorch crashes in a compiled all-gather of CUDA tensors on gloo"
)


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _is_gloo_for_cuda(group: "distributed.ProcessGroup | None") -> bool:
    return "cuda:gloo" in distributed.get_backend_config(group)


def _check_shards(offsets: Tensor, widths: Tensor) -> None:
    """The shards, in any order, must hold the classes from 0 on, each once."""
    before = (widths * (offsets < offsets.unsqueeze(1))).sum(1)
    alike = ((widths > 0) & (offsets == offsets.unsqueeze(1))).sum(1)
    fits = ((widths == 0) | ((before == offsets) & (alike == 1))).all()
    torch._assert_async(fits, "offset must be the number of classes before the rank's shard")


def find_offset(group: "distributed.ProcessGroup | None", offset: int | None, width: int) -> int:
    rank = distributed.get_rank(group)
    if rank < 0:
        raise ValueError("group does not hold this process")
    first = rank * width if offset is None else offset
    if not isinstance(first, int | torch.SymInt) or not 0 <= first < 2**31:
        raise ValueError(f"offset must be an integer in [0, 2^31), not {first!r}")
    return first


def exchange(
    state: Sequence[Tensor], offset: Tensor, width: int, group: "distributed.ProcessGroup | None"
) -> tuple[list[Tensor], Tensor]:
    """Each part of the state from all ranks, and the number of all classes."""
    gather = _gather
    if torch.compiler.is_compiling() and _is_gloo_for_cuda(group) and offset.is_cuda:
        gather = _gather_eagerly
    states, offsets, widths = gather(state, offset, width, group)
    _check_shards(offsets, widths)
    return states, widths.sum()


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
    width = input.shape[-1]
    offset = find_offset(group, offset, width)
    target = as_labels(target)
    integer = torch.int64 if input.dtype == torch.float64 else torch.int32
    start = input.new_full((), offset, dtype=integer)

    states, classes = exchange(_partial_op(input.detach(), target, start), start, width, group)
    merged = _merge_op(*states)
    args = input, target, *merged, start, classes, ignore_index
    loss = call_watched(_ShardedCrossEntropy.apply, *args)
    if reduction != "none":
        loss = loss.sum()
    if reduction == "mean":
        loss = loss / (target != ignore_index).sum()
    return loss if torch.is_autocast_enabled(input.device.type) else loss.to(input.dtype)
