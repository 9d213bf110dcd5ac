"""Cross-entropy and binary cross-entropy of logits.

Both keep only their arguments for the backward pass, which computes the probabilities again.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._arguments import (
    as_labels,
    bring_scalar,
    check_constant,
    check_float,
    check_labels,
    check_reduction,
    check_shape,
    check_tensor,
    choose_dtype,
    convert,
    get_computing_dtype,
    get_row_shape,
    warn,
)
from ._layout import Role
from ._operator import GradientOperator, Operator, differentiate
from ._program import Binding, Program


def _choose_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return "mean" if reduction == "elementwise_mean" else reduction
    reduction = "mean" if size_average or size_average is None else "sum"
    reduction = reduction if reduce or reduce is None else "none"
    warn(f"size_average and reduce are deprecated: pass reduction='{reduction}'", stacklevel=3)
    return reduction


def _widen(dtype: torch.dtype, *tensors: Tensor | None) -> list[Any]:
    """Floats in the type that a kernel would compute in, and labels in the one PyTorch takes."""
    wide = get_computing_dtype(dtype, *[each.dtype for each in tensors if each is not None])
    return [
        t if t is None else t.to(wide if t.is_floating_point() else torch.int64) for t in tensors
    ]


def _get_class_axis(input: Tensor) -> int:
    return 0 if input.dim() == 1 else 1


def _choose_loss_dtype(
    dtype: torch.dtype | None, input: Tensor, target: Tensor, weight: Tensor | None
) -> torch.dtype:
    others = (target, weight) if target.is_floating_point() else ()
    return choose_dtype(dtype, input, *others)


def _bind_cross_entropy(result: Tensor, grad: Tensor | None, *args: Any) -> Binding:
    """The loss, or with `grad` its gradient."""
    input, target, weight, reduction, ignore_index, label_smoothing, _ = args
    has_labels = not target.is_floating_point()
    if grad is not None and reduction == "sum":
        # Rows that share one `grad` need no program of their own.
        reduction = "none"
    options = [f"ignore_index {ignore_index}"] if has_labels else []
    options += [f"label_smoothing {label_smoothing:.17e}"] if label_smoothing else []
    options += [f"reduction {reduction}"]
    loss = Role.ROW if reduction == "none" else Role.WHOLE
    program = Program(
        "cross_entropy" if grad is None else "cross_entropy_backward",
        {"input": Role.ELEMENT, "target": Role.ROW if has_labels else Role.ELEMENT}
        | {"grad": loss, "weight": Role.WHOLE},
        {"result": loss if grad is None else Role.ELEMENT},
    )
    axes = [_get_class_axis(input)]
    return program.bind(axes, " ".join(options), input, target, grad, weight, result)


def _cross_entropy_formula(*args: Any) -> Tensor:
    input, target, weight, reduction, ignore_index, label_smoothing, dtype = args
    dtype = _choose_loss_dtype(dtype, input, target, weight)
    input, target, weight = _widen(dtype, input, target, weight)
    if not target.is_floating_point():
        # An ignored row may hold NaN, which PyTorch would multiply by a gradient of 0.
        input = input.masked_fill((target == ignore_index).unsqueeze(_get_class_axis(input)), 0)
    loss = functional.cross_entropy(
        input,
        target,
        weight,
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
    )
    return loss.to(dtype)


class _CrossEntropyBackward(GradientOperator):
    def bind(self, result: Tensor, grad: Tensor, *args: Any) -> Binding:
        return _bind_cross_entropy(result, grad, *args)


class _CrossEntropy(Operator):
    formula = staticmethod(_cross_entropy_formula)

    def get_default_dtype(self, *args: Any) -> torch.dtype:
        return _choose_loss_dtype(None, *args[:3])

    def allocate(self, *args: Any) -> Tensor:
        input, target, weight, reduction, ignore_index, label_smoothing, dtype = args
        check_float("input", input)
        check_float("weight", weight)
        check_reduction(reduction)
        if input.dim() == 0:
            raise ValueError("input must have a dimension of classes")
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"label_smoothing must be in [0, 1], not {label_smoothing}")
        axis = _get_class_axis(input)
        rows = get_row_shape(input, [axis])
        if weight is not None:
            check_shape("weight", weight, (input.shape[axis],))
        if target.is_floating_point():
            check_float("target", target)
            check_shape("a target of probabilities", target, input.shape)
            if ignore_index >= 0:
                raise ValueError("ignore_index needs a target of labels, not of probabilities")
        else:
            check_labels(target, rows)
        dtype = _choose_loss_dtype(dtype, input, target, weight)
        return input.new_empty(rows if reduction == "none" else (), dtype=dtype)

    def bind(self, result: Tensor, *args: Any) -> Binding:
        return _bind_cross_entropy(result, None, *args)


_CROSS_ENTROPY = (
    "(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean',"
    " int ignore_index=-100, float label_smoothing=0.0, ScalarType? dtype=None) -> Tensor"
)
_cross_entropy_op = _CrossEntropy(
    "cross_entropy",
    _CROSS_ENTROPY,
    [
        _CrossEntropyBackward("_cross_entropy_backward", _CROSS_ENTROPY, _cross_entropy_formula).op,
        differentiate(_cross_entropy_formula, 1),
        differentiate(_cross_entropy_formula, 2),
    ],
    autocast=["cpu", "cuda"],
).op


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Takes the arguments of `torch.nn.functional.cross_entropy`."""
    check_tensor("input", input)
    check_tensor("target", target)
    if weight is not None:
        check_tensor("weight", weight)
    if not target.is_floating_point():
        check_constant("weight", weight)
        target = as_labels(target.squeeze(0) if input.dim() == 1 else target)
    reduction = _choose_reduction(size_average, reduce, reduction)
    return _cross_entropy_op(input, target, weight, reduction, ignore_index, label_smoothing)


def _bind_bce(result: Tensor, grad: Tensor | None, *args: Any) -> Binding:
    """The loss, or with `grad` its gradient."""
    input, target, *weights, reduction, _ = args
    loss = Role.ELEMENT if reduction == "none" else Role.WHOLE
    program = Program(
        "bce_with_logits" if grad is None else "bce_with_logits_backward",
        {"input": Role.ELEMENT, "target": Role.ELEMENT, "grad": loss}
        | {"weight": Role.BROADCAST, "pos_weight": Role.BROADCAST},
        {"result": loss if grad is None else Role.ELEMENT},
    )
    return program.bind([], f"reduction {reduction}", input, target, grad, *weights, result)


def _weigh(weight: Tensor, term: Tensor) -> Tensor:
    """A weight of 0 hides its term, whatever that is."""
    return weight * term.masked_fill((weight == 0) & ~term.isfinite(), 0)


def _bce_formula(*args: Any) -> Tensor:
    *tensors, reduction, dtype = args
    dtype = choose_dtype(dtype, tensors[1])
    input, target, weight, pos_weight = _widen(dtype, *tensors)
    positive = target if pos_weight is None else target * pos_weight
    loss = _weigh(positive, -functional.logsigmoid(input))
    loss = loss + _weigh(1 - target, -functional.logsigmoid(-input))
    if weight is not None:
        loss = _weigh(weight, loss)
    if reduction != "none":
        loss = loss.mean() if reduction == "mean" else loss.sum()
    return loss.to(dtype)


class _BceBackward(GradientOperator):
    def bind(self, result: Tensor, grad: Tensor, *args: Any) -> Binding:
        return _bind_bce(result, grad, *args)


class _Bce(Operator):
    formula = staticmethod(_bce_formula)

    def get_default_dtype(self, *args: Any) -> torch.dtype:
        return args[1].dtype

    def allocate(self, *args: Any) -> Tensor:
        input, target, weight, pos_weight, reduction, dtype = args
        check_float("input", input)
        check_float("target", target)
        check_float("weight", weight)
        check_float("pos_weight", pos_weight)
        check_shape("target", target, input.shape)
        check_reduction(reduction)
        # PyTorch's result has the target's type.
        dtype = choose_dtype(dtype, target)
        if reduction == "none":
            return torch.empty_like(input, dtype=dtype)
        return input.new_empty((), dtype=dtype)

    def bind(self, result: Tensor, *args: Any) -> Binding:
        return _bind_bce(result, None, *args)


_BCE = (
    "(Tensor input, Tensor target, Tensor? weight=None, Tensor? pos_weight=None,"
    " str reduction='mean', ScalarType? dtype=None) -> Tensor"
)
_bce_op = _Bce(
    "binary_cross_entropy_with_logits",
    _BCE,
    [
        _BceBackward("_binary_cross_entropy_with_logits_backward", _BCE, _bce_formula).op,
        *[differentiate(_bce_formula, n) for n in (1, 2, 3)],
    ],
    autocast=["cpu", "cuda"],
).op


def _as_factor(name: str, factor: Tensor | None, input: Tensor) -> Tensor | None:
    """A weight may be a mask or a count."""
    if factor is None:
        return None
    check_tensor(name, factor)
    check_constant(name, factor)
    if not (factor.is_floating_point() or factor.is_complex()):
        factor = convert(name, factor, get_computing_dtype(input.dtype))
    return bring_scalar(name, factor, input)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Takes the arguments of `torch.nn.functional.binary_cross_entropy_with_logits`."""
    check_tensor("input", input)
    check_tensor("target", target)
    if input.is_cpu != target.is_cpu:
        input, target = bring_scalar("input", input, target), bring_scalar("target", target, input)
    weights = _as_factor("weight", weight, input), _as_factor("pos_weight", pos_weight, input)
    return _bce_op(input, target, *weights, _choose_reduction(size_average, reduce, reduction))
