"""The ops that give one number for each row: logsumexp, entropy and KL divergence."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._arguments import (
    check_float,
    check_shape,
    check_storage,
    check_tensor,
    choose_dtype,
    convert,
    deliver,
    get_axes,
    get_computing_dtype,
    get_row_shape,
    takes_numpy_names,
)
from ._layout import Role
from ._operator import GradientOperator, Operator
from ._program import Binding, Program


class _ReductionBackward(GradientOperator):
    def __init__(
        self, name: str, signature: str, formula: Callable[..., Tensor], index: int, each: Program
    ) -> None:
        super().__init__(name, signature, formula, index)
        self._program = each

    def bind(self, result: Tensor, grad: Tensor, *args: Any) -> Binding:
        *logits, dims, _, _ = args
        results = [result if n == self.index else None for n in range(len(logits))]
        axes = get_axes(dims, logits[0])
        return self._program.bind(axes, "", *reversed(logits), grad, *reversed(results))


class _Reduction(Operator):
    """Takes a tensor of logits for each of `names`; the named op takes them in reverse.

    `reduce` is the formula for rows along the last dimension.
    """

    def __init__(
        self,
        name: str,
        named_op: str,
        names: Sequence[str],
        reduce: Callable[..., Tensor],
        autocast: Sequence[str],
    ) -> None:
        self._names, self._reduce = names, reduce
        inputs = dict.fromkeys(reversed(names), Role.ELEMENT)
        self._program = Program(named_op, inputs, {"result": Role.ROW})
        results = {f"{each}_grad": Role.ELEMENT for each in inputs}
        backward = Program(f"{named_op}_backward", inputs | {"grad": Role.ROW}, results)
        signature = (
            f"({''.join(f'Tensor {each}, ' for each in names)}"
            "int[1] dim, bool keepdim=False, ScalarType? dtype=None) -> Tensor"
        )
        gradients = [
            _ReductionBackward(f"_{name}_{each}_backward", signature, self.formula, n, backward).op
            for n, each in enumerate(names)
        ]
        super().__init__(name, signature, gradients, autocast)

    def allocate(self, *args: Any) -> Tensor:
        *logits, dims, keepdim, dtype = args
        input = logits[0]
        for name, each in zip(self._names, logits, strict=True):
            check_float(name, each)
            check_shape(name, each, input.shape)
        shape = get_row_shape(input, get_axes(dims, input), keepdim)
        return input.new_empty(shape, dtype=choose_dtype(dtype, *logits))

    def bind(self, result: Tensor, *args: Any) -> Binding:
        *logits, dims, _, _ = args
        return self._program.bind(get_axes(dims, logits[0]), "", *reversed(logits), result)

    def get_default_dtype(self, *args: Any) -> torch.dtype:
        return choose_dtype(None, *args[: len(self._names)])

    def formula(self, *args: Any) -> Tensor:
        *logits, dims, keepdim, dtype = args
        axes, dtype = get_axes(dims, logits[0]), choose_dtype(dtype, *logits)
        last = tuple(range(-len(axes), 0))
        wide = get_computing_dtype(dtype, *[each.dtype for each in logits])
        rows = [torch.atleast_1d(each).movedim(axes, last).flatten(last[0]) for each in logits]
        result = self._reduce(*[each.to(wide) for each in rows])
        return result.reshape(get_row_shape(logits[0], axes, keepdim)).to(dtype)


def _logsumexp(x: Tensor) -> Tensor:
    """PyTorch's gradient comes from the rounded result, so that has to be near 0."""
    shift = x.detach().logsumexp(-1).nan_to_num(0, 0, 0)
    return (x - shift.unsqueeze(-1)).logsumexp(-1) + shift


def _expect(log_p: Tensor, terms: Tensor) -> Tensor:
    """The sum of `p * terms`, where a probability of 0 gives 0."""
    p = log_p.exp()
    return (p * terms.masked_fill(p == 0, 0)).sum(-1)


def _entropy(x: Tensor) -> Tensor:
    log_p = x.log_softmax(-1)
    return _expect(log_p, -log_p)


def _divergence(input: Tensor, target: Tensor) -> Tensor:
    log_p = target.log_softmax(-1)
    return _expect(log_p, log_p - input.log_softmax(-1))


_logsumexp_op = _Reduction("logsumexp", "logsumexp", ["input"], _logsumexp, ["cuda"]).op
_entropy_op = _Reduction("entropy", "entropy", ["input"], _entropy, ["cpu", "cuda"]).op
_kl_div_op = _Reduction(
    "kl_div_logits", "kl_divergence", ["input", "target"], _divergence, ["cpu", "cuda"]
).op


def _as_list(dim: int | Sequence[int]) -> Sequence[int]:
    """The dispatcher does this too, but not for NumPy's integers or a symbolic one."""
    return dim if isinstance(dim, Sequence) else [dim]


@takes_numpy_names
def logsumexp(
    input: Tensor, dim: int | Sequence[int], keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """Takes the arguments of `torch.logsumexp`, which also computes it for complex numbers."""
    check_tensor("input", input)
    if input.is_complex():
        check_storage("input", input)
        return deliver(torch.logsumexp(input, dim, keepdim), out)
    if not input.is_floating_point():
        input = convert("input", input, torch.get_default_dtype())
    return deliver(_logsumexp_op(input, _as_list(dim), keepdim), out)


@takes_numpy_names
def entropy(
    input: Tensor,
    dim: int | Sequence[int] = -1,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The entropy of `softmax(input, dim)` in nats, for each row. `dtype` is the result's."""
    check_tensor("input", input)
    return _entropy_op(input, _as_list(dim), keepdim, dtype)


@takes_numpy_names
def kl_div_logits(
    input: Tensor,
    target: Tensor,
    dim: int | Sequence[int] = -1,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`KL(softmax(target) || softmax(input))` for each row. `dtype` is the result's.

    The order is that of `torch.nn.functional.kl_div`: the student, then the teacher.
    """
    check_tensor("input", input)
    check_tensor("target", target)
    return _kl_div_op(input, target, _as_list(dim), keepdim, dtype)
