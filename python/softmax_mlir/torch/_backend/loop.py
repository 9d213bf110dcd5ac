"""The op that runs a part of a graph for one chunk of tokens after another.

As for `_run`, its argument is text: JSON with a list of steps. A step `reads` and `writes` values,
which have numbers. In its `dims`, a dimension is a size, or a list of `[factor, start, length]`
if it runs along the tokens. A size is a number, or `{"size": n}` for one of the op's arguments.
"""

import functools
import itertools
import json
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from .._arguments import get_computing_dtype
from .._product_sum import ProductSum
from .._products import get_workspace, make_matrix, split
from .launch import get_function, register

Step = Mapping[str, Any]

# By default, a chunk has so many tokens at least. With fewer, the sums of the weight's gradient
# take longer to read and write than to compute.
_FEWEST = {"cpu": 256, "cuda": 1024}
_STARTS = {"sum": 0, "mean": 0, "amax": -math.inf, "amin": math.inf}


def _parse(body: str, sizes: Sequence[Any]) -> Any:
    return json.loads(body, object_hook=lambda x: sizes[x["size"]] if list(x) == ["size"] else x)


_parse_once = functools.lru_cache(256)(_parse)


def _allocate(loop: Mapping[str, Any], like: Tensor) -> list[Tensor]:
    return [
        torch.empty_permuted(shape, order, dtype=getattr(torch, dtype), device=like.device)
        for dtype, shape, order in loop["results"]
    ]


def _find_like(inputs: Sequence[Tensor]) -> Tensor:
    """A tensor of rank 0 may be on the CPU among a GPU's."""
    return next(x for x in inputs if x.dim())


def _list_chunks(factors: Sequence[int], most: int) -> Iterator[Sequence[slice]]:
    """One factor is cut into ranges, those before it into single places, and the others not."""
    cut = next(n for n in range(len(factors)) if math.prod(factors[n + 1 :]) <= most)
    inner = factors[cut + 1 :]
    return itertools.product(
        *(split(size, 1) for size in factors[:cut]),
        split(factors[cut], most // max(math.prod(inner), 1)),
        *([slice(0, size)] for size in inner),
    )


def _count_tokens(loop: Mapping[str, Any], results: Sequence[Tensor]) -> int:
    """How many a chunk may have."""
    each, device = max(math.ceil(loop["bytes"] * loop["words"]), 1), results[0].device
    if loop["workspace"]:
        return max(int(loop["workspace"] // each), 1)
    steps = loop["steps"]
    room = get_workspace(None, device) * sum(step["kind"] == "product" for step in steps)
    sums = [results[step["result"]] for step in steps if step.get("how") == "product"]
    room -= sum(x.nbytes for x in sums if x.dtype != get_computing_dtype(x.dtype))
    return max(int(room // each), _FEWEST[device.type])


class _Reduction:
    """A result that all chunks have a share in."""

    def __init__(self, step: Step, result: Tensor) -> None:
        self._step, self._result, start = step, result, _STARTS[step["how"]]
        if result.is_floating_point():
            dtype = get_computing_dtype(result.dtype)
        else:
            dtype = torch.int64
            start = min(max(start, torch.iinfo(dtype).min), torch.iinfo(dtype).max)
        self._total = torch.full_like(result, start, dtype=dtype)

    def add(self, place: tuple[slice, ...], x: Tensor) -> None:
        how, along, total = self._step["how"], self._step["along"], self._total[place]
        if how in ("sum", "mean"):
            total += x.sum(along, dtype=total.dtype).view(total.shape)
        elif x.numel():
            own = getattr(x, how)(along).view(total.shape)
            (torch.maximum if how == "amax" else torch.minimum)(total, own, out=total)

    def finish(self) -> None:
        if self._step["how"] == "mean":
            self._total /= math.prod(self._step["shape"][dim] for dim in self._step["along"])
        self._result.copy_(self._total)


class _Chunk:
    """It has a method for each kind of step, which takes the values that the step reads."""

    def __init__(
        self, box: Sequence[slice], inputs: Sequence[Tensor], results: Sequence[Any]
    ) -> None:
        self._box, self._inputs, self._results = box, inputs, results
        self._like = _find_like(inputs)

    def _find_range(self, dim: Any) -> slice:
        if not isinstance(dim, list):
            return slice(0, dim)
        first, count = 0, 1
        for factor, start, length in dim:
            own = self._box[factor]
            low, high = (min(max(end - start, 0), length) for end in (own.start, own.stop))
            first, count = first * length + low, count * (high - low)
        return slice(first, first + count)

    def _locate(self, step: Step) -> tuple[slice, ...]:
        return tuple(map(self._find_range, step["dims"]))

    def _find_shape(self, dims: Sequence[Any]) -> list[int]:
        return [own.stop - own.start for own in map(self._find_range, dims)]

    def _make(self, name: str, dims: Sequence[Any]) -> Tensor:
        shape, dtype = self._find_shape(dims), getattr(torch, name)
        if isinstance(dims[-1], list) or shape[-1] == 1:
            return self._like.new_empty(shape, dtype=dtype)
        return make_matrix(self._like, math.prod(shape[:-1]), shape[-1], dtype).view(shape)

    def _read(self, arg: Any, values: Sequence[Tensor]) -> Any:
        match arg:
            case list():
                return [self._read(each, values) for each in arg]
            case {"read": number}:
                return values[number]
            case {"shape": dims}:
                return self._find_shape(dims)
            case {"place": [factor, start, place]}:
                return max(place - max(start, self._box[factor].start), 0)
            case {"positions": dim}:
                own = self._find_range(dim)
                return torch.arange(own.start, own.stop, device=self._like.device)
            case {"count": dim}:
                count = math.prod(length for *_, length in dim)
                return self._like.new_full((), count, dtype=torch.int64)
            case {"device": name}:
                return torch.device(name)
            case {"torch": name}:
                return getattr(torch, name)
        return arg

    def take(self, step: Step, _: Sequence[Tensor]) -> Tensor:
        return self._inputs[step["input"]][self._locate(step)]

    def call(self, step: Step, values: Sequence[Tensor], **more: Tensor) -> Any:
        kwargs = {name: self._read(arg, values) for name, arg in step["kwargs"].items()}
        op = operator.attrgetter(step["op"])(torch.ops)
        op = op.overloadpacket.out if more else op
        return op(*self._read(step["args"], values), **kwargs, **more)

    def product(self, step: Step, values: Sequence[Tensor]) -> Any:
        return self.call(step, values, out=self._make(*step["made"][0]))

    def program(self, step: Step, values: Sequence[Tensor]) -> list[Tensor]:
        over = dict(step["over"])
        results = [
            values[over[n]] if n in over else self._make(*each)
            for n, each in enumerate(step["made"])
        ]
        out = tuple(results) if len(results) > 1 else results[0]
        get_function(step["text"])._launch(*self._read(step["args"], values), out=out)
        return results

    def put(self, step: Step, values: Sequence[Tensor]) -> list[Tensor]:
        self._results[step["result"]][self._locate(step)] = values[0]
        return []

    def reduce(self, step: Step, values: Sequence[Tensor]) -> list[None]:
        if step["how"] == "product":
            self._results[step["result"]].add(*(x.flatten(0, -2) for x in values))
        else:
            self._results[step["result"]].add(self._locate(step), *values)
        return [None]


def _run(body: str, inputs: list[Tensor], sizes: list[int]) -> list[Tensor]:
    loop = _parse_once(body, tuple(sizes))
    results = _allocate(loop, _find_like(inputs))
    chunks = list(_list_chunks(loop["factors"], _count_tokens(loop, results)))
    sums: dict[int, ProductSum | _Reduction] = {}
    for step in (step for step in loop["steps"] if step["kind"] == "reduce"):
        result, is_product = results[step["result"]], step["how"] == "product"
        own = (
            ProductSum(result.flatten(0, -2), len(chunks))
            if is_product
            else _Reduction(step, result)
        )
        sums[step["result"]] = own
    targets = [sums.get(number, result) for number, result in enumerate(results)]
    with torch._C._DisableAutocast():
        for box in chunks:
            chunk, values = _Chunk(box, inputs, targets), dict[int, Tensor]()
            for step in loop["steps"]:
                made = getattr(chunk, step["kind"])(step, [values[n] for n in step["reads"]])
                values.update(zip(step["writes"], tree_leaves(made), strict=True))
                del made
                for number in step["frees"]:
                    del values[number]
    for each in sums.values():
        if isinstance(each, _Reduction):
            each.finish()
    return results


def _run_fake(body: str, inputs: list[Tensor], sizes: list[Any]) -> list[Tensor]:
    return _allocate(_parse(body, sizes), _find_like(inputs))


LOOP = register(
    "_loop(str body, Tensor[] inputs, SymInt[] sizes) -> Tensor[]",
    _run,
    _run_fake,
    torch.Tag.flexible_layout,
)
