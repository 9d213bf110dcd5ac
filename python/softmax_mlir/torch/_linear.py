"""Losses on `input @ weight^T` that never hold all logits. See docs/language-models.md."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, distributed

from .._linear import Options, check_loss_options, check_positive, check_workspace, list_state
from ._arguments import (
    as_labels,
    check_constant,
    check_float,
    check_labels,
    check_reduction,
    check_shape,
    check_tensor,
    convert,
    get_computing_dtype,
)
from ._head import Loss
from ._linear_ops import TENSORS, find_ignored_op, state_op, step_op, write_out_state
from ._linear_shards import (
    Shard,
    SumGradient,
    is_dtensor,
    make_whole,
    merge_states,
    unwrap_weight,
    wrap_like,
)
from ._sharded import find_offset


def _apply_autocast(name: str, x: Tensor) -> Tensor:
    if x.dtype == torch.float64 or not torch.is_autocast_enabled(x.device.type):
        return x
    return convert(name, x, torch.get_autocast_dtype(x.device.type))


class _Layer:
    """The checked arguments that both functions take, with the tokens flattened."""

    def __init__(
        self,
        input: Tensor,
        weight: Tensor,
        target: Tensor,
        bias: Tensor | None,
        options: Options,
        ignore_index: int,
        workspace: int | None,
        group: "distributed.ProcessGroup | None",
        offset: int | None,
    ) -> None:
        for name, each in (("input", input), ("weight", weight), ("target", target)):
            check_tensor(name, each)
        if bias is not None:
            check_tensor("bias", bias)
        if input.dim() == 0 or weight.dim() != 2 or weight.shape[1] != input.shape[-1]:
            raise ValueError(
                "input and weight must have shapes (..., depth) and (words, depth), "
                f"not {tuple(input.shape)} and {tuple(weight.shape)}"
            )
        self.shard = None
        if is_dtensor(weight):
            if group is not None or offset is not None:
                raise ValueError("group and offset cannot be given with a DTensor weight")
            weight, bias, self.shard = unwrap_weight(weight, bias)
            input, target = make_whole(input), make_whole(target)
        elif any(map(is_dtensor, (input, target, bias))):
            raise TypeError("weight must be a DTensor, since another argument is one")
        elif group is not None:
            self.shard = Shard(group, find_offset(group, offset, weight.shape[0]))
        elif offset is not None:
            raise ValueError("offset needs a group")
        for name, each in (("input", input), ("weight", weight), ("bias", bias)):
            check_float(name, each)
            if each is not None and each.device != input.device:
                raise ValueError(f"{name} must be on {input.device}, not {each.device}")
        input, weight = _apply_autocast("input", input), _apply_autocast("weight", weight)
        if input.dtype != weight.dtype:
            raise TypeError(f"weight must hold {input.dtype}, as input does, not {weight.dtype}")
        if bias is not None:
            check_shape("bias", bias, weight.shape[:1])
        if options.softcap is not None:
            check_positive("softcap", options.softcap)
        check_positive("temperature", options.temperature)
        check_workspace("workspace", workspace)

        self.options, self.ignore_index = options, ignore_index
        self.workspace = workspace or 0
        self.shape, self.words = input.shape[:-1], weight.shape[0]
        self.wide = get_computing_dtype(input.dtype)
        self.count = math.prod(self.shape)
        input = input.reshape(self.count, input.shape[-1])
        input = SumGradient.apply(input, self.shard.group) if self.shard else input
        self.tensors: dict[str, Any] = {"input": input, "weight": weight, "bias": bias}
        self.labels: Tensor | None = None
        self.ignored: Tensor | None = None
        self._read_target(target)

    def _read_target(self, target: Tensor) -> None:
        device = self.tensors["input"].device
        if target.device != device and (target.is_floating_point() or not target.is_cpu):
            raise ValueError(f"target must be on {device}, not {target.device}")
        if target.is_floating_point():
            check_float("target", target)
            check_shape("a target of probabilities", target, (*self.shape, self.words))
            if self.ignore_index >= 0 or self.shard:
                raise ValueError(
                    f"{'a sharded weight' if self.shard else 'ignore_index'} needs a target of "
                    "labels, not of probabilities"
                )
            self.tensors["probabilities"] = target.reshape(self.count, self.words)
            return
        check_labels(target := as_labels(target), self.shape)
        given = target.reshape(self.count)
        self.labels = given.to(device, non_blocking=True)
        # Shards learn the size of the vocabulary later.
        ignored = given == self.ignore_index if self.shard else self._check(given, self.words)
        self.ignored = ignored.to(device, non_blocking=True)
        self.tensors["ignored"] = self.ignored if torch.compiler.is_compiling() else ignored
        self.tensors["labels"] = self.labels - self.shard.offset if self.shard else self.labels

    def _check(self, labels: Tensor, classes: int | Tensor) -> Tensor:
        if not isinstance(classes, Tensor):
            classes = labels.new_full((), classes, dtype=torch.int64)
        return find_ignored_op(labels, classes, self.ignore_index)

    def list_arguments(self) -> list[Any]:
        return [*[self.tensors.get(name) for name in TENSORS], *self.options, self.workspace]

    def needs_gradient(self, name: str) -> bool:
        tensor = self.tensors.get(name)
        return torch.is_grad_enabled() and tensor is not None and tensor.requires_grad

    def find_state(self) -> tuple[Mapping[str, Tensor], int | Tensor]:
        """Also gives the size of the whole vocabulary."""
        # The gradient of a target is as large as the logits anyway.
        is_whole = self.needs_gradient("probabilities") or self.needs_gradient("class_weight")
        state = (write_out_state if is_whole else state_op)(*self.list_arguments())
        names = list_state(self.labels is not None, self.options)
        if not self.shard:
            return dict(zip(names, state.unbind(), strict=True)), self.words
        temperature = self.options.temperature
        merged, classes = merge_states(state, names, self.shard, self.words, temperature)
        self.ignored = self._check(self.labels, classes)
        return merged, classes


def _add_class_weight(layer: _Layer, class_weight: Tensor) -> None:
    check_tensor("class_weight", class_weight)
    check_float("class_weight", class_weight)
    if layer.labels is not None:
        check_constant("class_weight", class_weight)
    own = class_weight
    if layer.shard and own.dim() == 1:
        own = own[layer.shard.offset : layer.shard.offset + layer.words]
    check_shape("class_weight", own, (layer.words,))
    if own.device != (device := layer.tensors["input"].device):
        raise ValueError(f"class_weight must be on {device}, not {own.device}")
    if layer.options.has_shares:
        layer.tensors["class_weight"] = own


def linear_cross_entropy(
    input: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    *,
    class_weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    z_loss: float = 0.0,
    workspace: int | None = None,
    group: "distributed.ProcessGroup | None" = None,
    offset: int | None = None,
) -> Tensor:
    """`cross_entropy` of `linear(input, weight, bias)` along its last dimension, in float32.

    `class_weight` is that function's `weight`. With `softcap`, the logits become
    `softcap * tanh(logits / softcap)`. Each token's loss gains `z_loss * logsumexp(logits)**2`.
    """
    check_tensor("target", target)
    check_reduction(reduction)
    check_loss_options(label_smoothing, z_loss)
    options = Options(softcap, has_shares=target.is_floating_point() or label_smoothing > 0)
    layer = _Layer(input, weight, target, bias, options, ignore_index, workspace, group, offset)
    if class_weight is not None:
        _add_class_weight(layer, class_weight := make_whole(class_weight))
    one = layer.tensors["input"].new_ones((), dtype=layer.wide)

    hit, count = None, one * layer.count
    if layer.labels is None or layer.ignored is None:
        layer.tensors["kept"] = one * (1 - label_smoothing)
        layer.tensors["even"] = one * (label_smoothing / max(layer.words, 1))
    else:
        hit = (~layer.ignored).to(layer.wide)
        if class_weight is not None and class_weight.shape[0]:
            own = class_weight[layer.labels.clamp(0, class_weight.shape[0] - 1)]
            hit = own.to(layer.wide).masked_fill(layer.ignored, 0)
        count = hit.sum()
        hit = hit * (1 - label_smoothing) if label_smoothing else hit

    wanted = [layer.needs_gradient(name) for name in TENSORS[:3]]
    # In float16, gradients must wait for the scale of the loss.
    is_known = reduction != "none" and layer.tensors["input"].dtype != torch.float16
    is_known &= not (layer.shard or any(map(layer.needs_gradient, TENSORS[3:])))
    if any(wanted) and is_known:
        scale = 1 / count if reduction == "mean" else one
        even = 1.0 if hit is None else label_smoothing / max(layer.words, 1)
        return step_op(*layer.list_arguments(), hit, scale, even, z_loss, wanted)[0]

    state, classes = layer.find_state()
    if layer.shard and class_weight is not None:
        fits = classes == class_weight.shape[0]
        torch._assert_async(fits, "class_weight must have one value for each word of all shards")
    share = label_smoothing / (one * classes).clamp(1) if layer.options.has_shares else 0.0
    losses = Loss(1.0 if hit is None else share, z_loss).evaluate(state, hit, layer.ignored)
    if reduction == "none":
        return wrap_like(losses.view(layer.shape), input)
    return wrap_like(losses.sum() / count if reduction == "mean" else losses.sum(), input)


def linear_log_probs(
    input: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    ignore_index: int = -100,
    workspace: int | None = None,
    group: "distributed.ProcessGroup | None" = None,
    offset: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Each token's log-probability of its label, and the entropy of its distribution, in float32.

    That is the softmax of `linear(input, weight, bias)`, capped and then divided by
    `temperature`. Both are 0 for an ignored token.
    """
    check_tensor("target", target)
    check_labels(as_labels(target), target.shape)
    options = Options(softcap, temperature, has_moment=True)
    layer = _Layer(input, weight, target, bias, options, ignore_index, workspace, group, offset)
    state, _ = layer.find_state()
    log = state["total"].log()
    log_probs = (state["picked"] - state["pivot"]) / temperature - log
    entropy = log - state["moment"] / (temperature * state["total"])
    first, second = (
        x.masked_fill(layer.ignored, 0).view(layer.shape) for x in (log_probs, entropy)
    )
    return wrap_like(first, input), wrap_like(second, input)
