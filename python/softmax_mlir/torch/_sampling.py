"""From logits to tokens. See docs/language-models.md."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .. import _sampling
from .._function import Function, define
from .._linear import check_positive
from ._arguments import bring_scalar, check_float, check_tensor, choose_dtype, get_computing_dtype
from ._operator import Operator
from ._program import ELEMENTS

Setting: TypeAlias = float | Tensor | Sequence[float]


@functools.cache
def _define(
    op: str, inputs: tuple[Any, ...], results: tuple[str, ...], cap: float | None
) -> Function:
    return define(_sampling.write(op, dict(inputs), results, cap), names=list(dict(inputs)))


class _Sampler(Operator):
    """Each of its `settings` is two optional arguments: a tensor, and a number."""

    def __init__(self, name: str, settings: Sequence[str], rest: str) -> None:
        pairs = "".join(
            f"Tensor? {each}, "
            f"{'SymInt' if each in _sampling.INTEGERS else 'float'}? {each}_number, "
            for each in settings
        )
        head = "(Tensor logits, Tensor? bias, Tensor? mask, float? softcap, "
        super().__init__(name, head + pairs + rest)
        self._name, self._settings = name, settings

    def _run(self, *args: Any) -> Any:
        logits, bias, mask, softcap, *pairs, _ = args
        given = {"logits": logits, "bias": bias, "mask": mask}
        for name, tensor, number in zip(self._settings, pairs[::2], pairs[1::2], strict=True):
            given[name] = number if tensor is None else tensor
        given = {name: each for name, each in given.items() if each is not None}
        wide = ELEMENTS[get_computing_dtype(logits.dtype)]
        types = tuple(
            (name, (ELEMENTS[x.dtype], x.dim()))
            if isinstance(x, Tensor)
            else (name, ("i64" if name in _sampling.INTEGERS else wide, None))
            for name, x in given.items()
        )
        results = self.allocate(*args)
        written = results if isinstance(results, list) else [results]
        function = _define(self._name, types, tuple(ELEMENTS[x.dtype] for x in written), softcap)
        function._launch(*given.values(), out=tuple(written) if len(written) > 1 else written[0])
        return results


class _Sample(_Sampler):
    def allocate(self, logits: Tensor, *args: Any) -> list[Tensor]:
        dtypes = (torch.int64, get_computing_dtype(logits.dtype))[: 1 + args[-1]]
        return [logits.new_empty(logits.shape[:1], dtype=dtype) for dtype in dtypes]


class _Filter(_Sampler):
    def allocate(self, logits: Tensor, *args: Any) -> Tensor:
        return logits.new_empty(logits.shape, dtype=args[-1])


_sample = _Sample("sample", _sampling.STREAM + _sampling.CUTS, "bool log_prob) -> Tensor[]")
_filter = _Filter("filtered_softmax", _sampling.CUTS, "ScalarType dtype) -> Tensor")


def _spread(name: str, x: Tensor, logits: Tensor, shape: Sequence[int]) -> Tensor:
    if x.device != logits.device:
        raise ValueError(f"{name} must be on {logits.device}, not {x.device}")
    sizes = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.dim() > len(shape) or any(own != size and own != 1 for own, size in sizes):
        raise ValueError(f"{name} must broadcast to {tuple(shape)}, not be {tuple(x.shape)}")
    return x.detach().expand(shape)


def _read_setting(name: str, value: Any, logits: Tensor) -> tuple[Tensor | None, Any]:
    if value is None or isinstance(value, torch.SymInt | torch.SymFloat):
        return None, value
    if isinstance(value, list | tuple):
        dtype = torch.int64 if name in _sampling.INTEGERS else get_computing_dtype(logits.dtype)
        numbers = [_sampling.read_number(name, each) for each in value]
        value = torch.tensor(numbers, dtype=dtype, device=logits.device)
    if not isinstance(value, Tensor):
        return None, _sampling.read_number(name, value)
    if name not in _sampling.INTEGERS:
        check_float(name, value)
    elif value.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must hold int32 or int64, not {value.dtype}")
    value = bring_scalar(name, value, logits)
    if value.dim() == 0:
        return _spread(name, value, logits, ()), None
    # A value per row may keep the last dimension, as it would to divide the logits.
    rows = logits.shape[:-1]
    value = value.squeeze(-1) if value.dim() == logits.dim() else value
    if name == "seed" and value.shape != rows:
        raise ValueError(f"seed must have shape () or {tuple(rows)}, not {tuple(value.shape)}")
    return _spread(name, value, logits, rows).reshape(math.prod(rows)), None


def _read(
    logits: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    softcap: float | None,
    settings: Mapping[str, Any],
) -> list[Any]:
    """The leading arguments of both ops."""
    check_float("logits", logits)
    _sampling.check_width(logits.shape)
    if softcap is not None:
        check_positive("softcap", softcap)
    matrices: list[Any] = []
    for name, x in (("logits", logits), ("bias", bias), ("mask", mask)):
        if x is not None:
            check_tensor(name, x)
            if name != "mask":
                check_float(name, x)
            elif x.dtype != torch.bool:
                raise TypeError(f"mask must hold bool, not {x.dtype}")
            x = _spread(name, x, logits, logits.shape).reshape(-1, logits.shape[-1])
        matrices.append(x)
    pairs = [_read_setting(name, value, logits) for name, value in settings.items()]
    return [*matrices, softcap, *[each for pair in pairs for each in pair]]


def sample(
    logits: Tensor,
    *,
    temperature: Setting = 1.0,
    top_k: Setting | None = None,
    top_p: Setting | None = None,
    min_p: Setting | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    softcap: float | None = None,
    seed: Setting | None = None,
    offset: Setting | None = None,
    generator: torch.Generator | None = None,
    return_log_prob: bool = False,
) -> Any:
    """Draws a token from `filtered_softmax` of each row, along the last dimension.

    Without a `seed`, draws follow `generator` or `torch.manual_seed`. `return_log_prob` adds the
    logarithm of the probability that each token was drawn with.
    """
    check_tensor("logits", logits)
    if seed is None and offset is not None:
        raise ValueError("offset needs a seed")
    if seed is not None and generator is not None:
        raise ValueError("seed and generator cannot both be given")
    rows = logits.shape[:-1]
    if seed is None:
        more = {} if generator is None else {"generator": generator}
        seed = torch.randint(-(2**63), 2**63 - 1, rows, device=logits.device, **more)
    settings = {"seed": seed, "offset": offset, "temperature": temperature}
    settings |= {"top_k": top_k, "top_p": top_p, "min_p": min_p}
    found = _sample.call(*_read(logits, bias, mask, softcap, settings), bool(return_log_prob))
    return tuple(x.view(rows) for x in found) if return_log_prob else found[0].view(rows)


def filtered_softmax(
    logits: Tensor,
    *,
    temperature: Setting = 1.0,
    top_k: Setting | None = None,
    top_p: Setting | None = None,
    min_p: Setting | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    softcap: float | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The softmax, along the last dimension, of the tokens that the cuts keep. It has no gradient.

    Each setting is a number, or has a value per row. The logits are capped, `bias` is added, and
    `mask` hides where it is false. Then the settings apply in turn. Ties go to the lower index.
    """
    check_tensor("logits", logits)
    settings = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    dtype = choose_dtype(dtype or get_computing_dtype(logits.dtype), logits)
    probabilities: Tensor = _filter.call(*_read(logits, bias, mask, softcap, settings), dtype)
    return probabilities.view(logits.shape)
