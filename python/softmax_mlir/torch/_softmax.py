"""Softmax, its logarithm, and its largest values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from ._arguments import (
    FLOATS,
    bring_scalar,
    check_float,
    check_shape,
    check_tensor,
    choose_dtype,
    convert,
    deliver,
    get_axis,
    get_computing_dtype,
    get_row_shape,
    takes_numpy_names,
    warn,
)
from ._layout import Role
from ._operator import Operator, differentiate
from ._program import Binding, Program

# The kernel of the gradient compares each element with all k, and so takes only a few.
_MAX_K, _MAX_BACKWARD_K = 1024, 64


class _SoftmaxBackward(Operator):
    def __init__(self, name: str, formula: Callable[..., Tensor]) -> None:
        signature = "(Tensor grad, Tensor output, int dim, ScalarType dtype) -> Tensor"
        super().__init__(f"_{name}_backward", signature)
        inputs = {"output": Role.ELEMENT, "grad": Role.ELEMENT}
        self._program = Program(f"{name}_backward", inputs, {"result": Role.ELEMENT})
        self._formula = formula

    def allocate(self, grad: Tensor, output: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
        return torch.empty_like(output, dtype=dtype)

    def bind(self, result: Tensor, grad: Tensor, output: Tensor, dim: int, _: object) -> Binding:
        return self._program.bind((get_axis(dim, output),), "", output, grad, result)

    def formula(self, grad: Tensor, output: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
        return self._formula(grad, output, dim, output.dtype).to(dtype)


class _Softmax(Operator):
    def __init__(self, name: str) -> None:
        backward = _SoftmaxBackward(name, getattr(torch, f"_{name}_backward_data"))
        signature = "(Tensor input, int dim, ScalarType? dtype=None) -> Tensor"
        super().__init__(name, signature, [backward.op], autocast=["cuda"])
        self._program = Program(name, {"input": Role.ELEMENT}, {"y": Role.ELEMENT})
        self._formula = getattr(torch, name)

    def allocate(self, input: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
        check_float("input", input)
        get_axis(dim, input)
        dtype = choose_dtype(dtype, input)
        return torch.empty_like(input, dtype=dtype, memory_format=torch.contiguous_format)

    def bind(self, result: Tensor, input: Tensor, dim: int, _: object) -> Binding:
        return self._program.bind((get_axis(dim, input),), "", input, result)

    def formula(self, input: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
        return self._formula(input, dim, dtype=dtype)

    def keep(self, result: Tensor, args: Sequence[Any]) -> Sequence[Any]:
        input, dim, _ = args
        return result, dim, input.dtype


_softmax_op, _log_softmax_op = _Softmax("softmax").op, _Softmax("log_softmax").op


def _prepare(
    input: Tensor,
    dim: int | None,
    third: int | torch.dtype | None,
    dtype: torch.dtype | None,
) -> tuple[Tensor, int, torch.dtype | None]:
    check_tensor("input", input)
    # The third argument is `_stacklevel` in torch.nn.functional.softmax, `dtype` in torch.softmax.
    if dtype is None and not isinstance(third, int):
        dtype = third
    if dim is None:
        dim = 0 if input.dim() in (0, 1, 3) else 1
        warn(f"Leaving out dim is deprecated: pass dim={dim}", stacklevel=4)
    if dtype is not None:
        dtype = choose_dtype(torch.float64 if dtype is float else dtype, input)
        # PyTorch casts first. The kernel does that itself if it changes no value.
        if input.dtype not in FLOATS or input.dtype.itemsize >= dtype.itemsize:
            input = convert("input", input, dtype)
    return input, dim, dtype


@takes_numpy_names
def softmax(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int | torch.dtype | None = 3,
    dtype: torch.dtype | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Takes the arguments of `torch.softmax` or of `torch.nn.functional.softmax`."""
    return deliver(_softmax_op(*_prepare(input, dim, _stacklevel, dtype)), out)


@takes_numpy_names
def log_softmax(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int | torch.dtype | None = 3,
    dtype: torch.dtype | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Takes the arguments of `torch.log_softmax` or of `torch.nn.functional.log_softmax`."""
    return deliver(_log_softmax_op(*_prepare(input, dim, _stacklevel, dtype)), out)


def _is_frozen(temperature: Tensor) -> Tensor:
    """Where it counts as 0. The result is then a step function, whose gradients are 0."""
    return temperature.abs() < torch.finfo(get_computing_dtype(temperature.dtype)).tiny


def _orient(x: Tensor, temperature: Tensor | None, dim: int) -> Tensor:
    """A negative temperature reverses the order."""
    if temperature is None:
        return x
    return torch.where(
        (temperature.unsqueeze(dim) if temperature.dim() else temperature) < 0, -x, x
    )


def _scale(input: Tensor, temperature: Tensor | None, dim: int, dtype: torch.dtype) -> Tensor:
    x = input.to(get_computing_dtype(input.dtype, dtype))
    if temperature is None:
        return x
    x = _orient(x.to(get_computing_dtype(x.dtype, temperature.dtype)), temperature, dim)
    x = x - x.detach().amax(dim, keepdim=True)
    divisor = (temperature.unsqueeze(dim) if temperature.dim() else temperature).abs()
    # What has no share stays out of the quotient, whose gradient would be 0 * inf.
    masked = x.isneginf() | ((x.detach() / divisor.detach()).exp() == 0)
    x = x.masked_fill(masked, 0) / divisor.masked_fill(_is_frozen(divisor), math.inf)
    return x.masked_fill(masked, -math.inf)


def _pick(
    input: Tensor, temperature: Tensor | None, values: Tensor, indices: Tensor, dim: int
) -> Tensor:
    """`values` again, as a function of the first two arguments."""
    scores = _scale(input, temperature, dim, values.dtype)
    return scores.softmax(dim).gather(dim, indices).to(values.dtype)


class _TopkBackward(Operator):
    _program = Program(
        "topk_backward",
        {"input": Role.ELEMENT, "values": Role.SIDE, "indices": Role.SIDE, "grad": Role.SIDE}
        | {"temperature": Role.ROW},
        {"result": Role.ELEMENT},
    )

    def allocate(self, grad: Tensor, input: Tensor, *_: object) -> Tensor:
        return torch.empty_like(input)

    def bind(self, result: Tensor, grad: Tensor, *args: Any) -> Binding:
        input, temperature, values, indices, dim = args
        axes = (get_axis(dim, input),)
        return self._program.bind(axes, "", input, values, indices, grad, temperature, result)

    def formula(self, *args: Any) -> Tensor:
        return differentiate(_pick, 0)(*args)


class _Topk(Operator):
    _program = Program(
        "topk",
        {"input": Role.ELEMENT, "temperature": Role.ROW},
        {"values": Role.SIDE, "indices": Role.SIDE},
    )

    def allocate(
        self, input: Tensor, k: int, dim: int, temperature: Tensor | None, dtype: torch.dtype | None
    ) -> tuple[Tensor, Tensor]:
        check_float("input", input)
        check_float("temperature", temperature)
        if input.dim() == 0:
            raise ValueError("input must have at least one dimension")
        axis, shape = get_axis(dim, input), list(input.shape)
        if not 1 <= k <= _MAX_K or k > shape[axis]:
            raise ValueError(f"k must be in [1, {min(shape[axis], _MAX_K)}], not {k}")
        if temperature is not None and temperature.dim():
            check_shape("temperature", temperature, get_row_shape(input, [axis]))
        shape[axis] = k
        values = input.new_empty(shape, dtype=choose_dtype(dtype, input))
        return values, input.new_empty(shape, dtype=torch.int64)

    def bind(self, results: tuple[Tensor, Tensor], *args: Any) -> Binding:
        input, k, dim, temperature, _ = args
        return self._program.bind((get_axis(dim, input),), f"k {k}", input, temperature, *results)

    def formula(
        self, input: Tensor, k: int, dim: int, temperature: Tensor | None, dtype: torch.dtype | None
    ) -> tuple[Tensor, Tensor]:
        dtype = choose_dtype(dtype, input)
        order = _orient(input.detach(), temperature, dim)
        indices = order.argsort(dim=dim, descending=True, stable=True).narrow(dim, 0, k)
        scores = _scale(input, temperature, dim, dtype)
        return scores.softmax(dim).gather(dim, indices).to(dtype), indices

    def keep(self, results: tuple[Tensor, Tensor], args: Sequence[Any]) -> Sequence[Any]:
        input, _, dim, temperature, _ = args
        return input, temperature, *results, dim


_topk_backward_op = _TopkBackward(
    "_softmax_topk_backward",
    "(Tensor grad, Tensor input, Tensor? temperature, Tensor values, Tensor indices, int dim)"
    " -> Tensor",
).op


def _topk_gradient(grad: Tensor, input: Tensor, temperature: Tensor | None, *rest: Any) -> Tensor:
    _, indices, dim = rest
    if indices.shape[dim] > _MAX_BACKWARD_K:
        return differentiate(_pick, 0)(grad, input, temperature, *rest)
    if temperature is not None:
        # The kernel multiplies by 1 / T, and the limit of that product is 0.
        temperature = temperature.masked_fill(_is_frozen(temperature), math.inf)
    return _topk_backward_op(grad, input, temperature, *rest)


_topk_op = _Topk(
    "softmax_topk",
    "(Tensor input, int k, int dim=-1, Tensor? temperature=None, ScalarType? dtype=None)"
    " -> (Tensor, Tensor)",
    [_topk_gradient, None, None, differentiate(_pick, 1)],
    autocast=["cuda"],
).op


@takes_numpy_names
def softmax_topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    *,
    temperature: float | Tensor = 1.0,
    dtype: torch.dtype | None = None,
) -> torch.return_types.topk:
    """The `k` largest of `softmax(input / temperature, dim)`, and their indices.

    `k` is at most 1024. `temperature` is a number, or a tensor with one value in all or one for
    each row. `dtype` is that of the values. Ties go to the lower index.
    """
    check_tensor("input", input)
    if isinstance(temperature, Tensor):
        scale = bring_scalar("temperature", temperature, input)
    elif not isinstance(
        temperature, (int, float, numpy.integer, numpy.floating, torch.SymInt, torch.SymFloat)
    ):
        raise TypeError(f"temperature must be a number or a tensor, not {temperature!r}")
    elif temperature >= 0:
        # As an operand, so that a new temperature compiles nothing.
        wide = get_computing_dtype(input.dtype, dtype)
        scale = None if temperature == 1 else input.new_full((), temperature, dtype=wide)
    else:
        raise ValueError(f"temperature must be 0 or more, not {temperature}")
    return torch.return_types.topk(_topk_op(input, k, dim, scale, dtype))
