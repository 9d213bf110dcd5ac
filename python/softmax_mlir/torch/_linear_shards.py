"""An output layer whose vocabulary is split over a process group."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from ._sharded import exchange


class Shard(NamedTuple):
    group: "distributed.ProcessGroup"
    offset: int


def is_dtensor(x: object) -> bool:
    """Its module takes long to import, and none can exist before that."""
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, module.DTensor)


def unwrap_weight(weight: Any, bias: Any) -> tuple[Tensor, Tensor | None, Shard]:
    """This rank's part of a DTensor that is sharded by its words, and of the bias."""
    mesh = weight.device_mesh
    if mesh.ndim != 1 or not weight.placements[0].is_shard(0):
        raise ValueError(
            "a DTensor weight must be Shard(0) on a mesh of one dimension, "
            f"not {tuple(weight.placements)}"
        )
    if bias is not None and not is_dtensor(bias):
        raise TypeError("bias must be a DTensor, since weight is one")
    if bias is not None:
        bias = bias.redistribute(mesh, weight.placements).to_local()
    words = weight.shape[0]
    offset = min(-(-words // mesh.size()) * mesh.get_local_rank(), words)
    return weight.to_local(), bias, Shard(mesh.get_group(), offset)


def make_whole(x: Any) -> Any:
    return x.full_tensor() if is_dtensor(x) else x


def wrap_like(result: Tensor, input: Any) -> Tensor:
    """A result for a DTensor is one too, and is replicated."""
    return type(input).from_local(result, input.device_mesh) if is_dtensor(input) else result


class SumGradient(torch.autograd.Function):  # type: ignore[misc]
    """For a tensor that all ranks use."""

    @staticmethod
    def forward(context: Any, x: Tensor, group: "distributed.ProcessGroup") -> Tensor:
        context.group = group
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        total = grad.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=context.group)
        return total, None


def merge_states(
    own: Tensor, names: Sequence[str], shard: Shard, width: int, temperature: float
) -> tuple[Mapping[str, Tensor], Tensor]:
    """The state of the whole vocabulary, and its size. Gradients reach this rank's state."""
    integer = torch.int64 if own.dtype == torch.float64 else torch.int32
    start = own.new_full((), shard.offset, dtype=integer)
    gathered, classes = exchange(own.detach().unbind(), start, width, shard.group)
    states = torch.stack(gathered, 1).select_scatter(own, 0, distributed.get_rank(shard.group))
    parts = dict(zip(names, states.unbind(1), strict=True))
    pivots = parts.pop("pivot").detach()
    pivot = pivots.amax(0)
    gap = (pivots - pivot).clamp(min=torch.finfo(own.dtype).min)
    factor = (gap / temperature).exp()
    if "moment" in parts:
        parts["moment"] = factor * parts["moment"] + (factor * gap) * parts["total"]
    if "spread" in parts:
        parts["spread"] = parts["spread"] + gap * parts["mass"]
    parts["total"] = factor * parts["total"]
    return {"pivot": pivot} | {name: each.sum(0) for name, each in parts.items()}, classes
