"""Attention as a region: its formula, and the row programs that stand in for that.

The heads are split into groups and their members. Operands may have more dimensions in front.
"""

import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp

from .._attention import (
    MAX_HEAD_SIZE,
    RESULTS,
    SAVED,
    Operand,
    Options,
    Program,
    get_gain,
    get_threshold,
)
from ._call import ELEMENTS, Array, call_function
from ._region import Flat, Kernels, trace

# Batch, group, member, query, key, depth and feature.
_DOMAIN = "bgmijde"
_DIMS = {"query": "bigmd", "key": "bjgd", "value": "bjge", "mask": "bgmij", "bias": "bgmij"}
_DIMS |= {"scale": "", "query_lengths": "b", "key_lengths": "b"}
_DIMS |= {"seeds": "bgm", "high_seeds": "bgm", "result": "bigme", "total": "bgmi"}


def _draw_bits(x: Mapping[str, Array], i: Array, j: Array) -> Array:
    """`softmax.random_bits`."""
    low, high = (x[name].astype("uint32")[..., None, None] for name in ("seeds", "high_seeds"))
    word = jnp.uint32
    bits = i.astype(word) * word(0x9E3779B1) + j.astype(word) * word(0x9C2AA27B) + low
    bits = (bits ^ (bits >> 16) ^ high) * word(0x7FEB352D)
    return (bits ^ (bits >> 15)) * word(0x846CA68B)


def _weigh_values(x: Mapping[str, Array], options: Options) -> list[Array]:
    """The result and the logsumexp, in JAX's own ops."""
    wide, (left, right) = jnp.promote_types(x["query"].dtype, "float32"), options.window
    s = jnp.einsum("bigmd,bjgd->bgmij", x["query"], x["key"], preferred_element_type=wide)
    s = s * x.get("scale", options.scale)
    s = jnp.tanh(s * (1 / cap)) * cap if (cap := options.softcap) else s
    s = s + x["bias"].astype(wide) if "bias" in x else s
    i, j = (jax.lax.broadcasted_iota("int32", s.shape, dim) for dim in (3, 4))
    seen = [
        x.get("mask"),
        None if left is None else i - left <= j,
        None if right is None else j <= i + right,
    ]
    for place, name in ((i, "query_lengths"), (j, "key_lengths")):
        seen.append(place < x[name].reshape(-1, 1, 1, 1, 1) if name in x else None)
    for each in seen:
        s = s if each is None else jnp.where(each, s, -jnp.inf)
    e = jnp.exp(s)
    total = e.sum(-1)
    p = e / jnp.where(total == 0, 1, total)[..., None]
    if "seeds" in x:
        is_kept = _draw_bits(x, i, j) >= jnp.uint32(get_threshold(options.dropout))
        p = jnp.where(is_kept, p * get_gain(options.dropout), 0)
    logsumexp = jnp.where(total == 0, -jnp.inf, jnp.log(jnp.where(total == 0, 1, total)))
    return [jnp.einsum("bgmij,bjge->bigme", p.astype(x["value"].dtype), x["value"]), logsumexp]


class _Call:
    def __init__(self, names: Sequence[str], args: Sequence[Array], options: Options) -> None:
        self._inputs = dict(zip(names, args, strict=False))
        query, value = self._inputs["query"], self._inputs["value"]
        *self._lead, batch, queries, groups, members, depth = query.shape
        sizes = batch, groups, members, queries, value.shape[-3], depth, value.shape[-1]
        self._sizes = dict(zip(_DOMAIN, sizes, strict=True))
        wide = jnp.promote_types(query.dtype, "float32")
        self._result, self._rows = (
            jax.ShapeDtypeStruct((*self._lead, *map(self._sizes.get, _DIMS[name])), dtype)
            for name, dtype in (("result", query.dtype), ("total", wide))
        )
        self._program = Program(
            {name: self._describe(name, x) for name, x in self._inputs.items()},
            self._describe("result", self._result),
            self._describe("total", self._rows),
            options,
        )

    def _describe(self, name: str, x: Array) -> Operand:
        lead = len(self._lead)
        dims = [
            lead + _DOMAIN.index(dim) if size == self._sizes[dim] else None
            for dim, size in zip(_DIMS[name], x.shape[lead:], strict=True)
        ]
        return Operand(ELEMENTS[x.dtype.name], x.shape, (*range(lead), *dims))

    def run_forward(self, results: Sequence[str]) -> list[Array]:
        shapes = [self._result if name == "result" else self._rows for name in results]
        return call_function(self._program.write_forward(results), [*self._inputs.values()], shapes)

    def run_backward(
        self, saved: Sequence[Array], cotangents: Sequence[Array], wanted: Sequence[str]
    ) -> list[Array]:
        outputs = [RESULTS[x.ndim == self._rows.ndim] for x in cotangents]
        return call_function(
            self._program.write_backward(outputs, wanted),
            [*self._inputs.values(), *saved, *cotangents],
            [self._inputs[name] for name in wanted],
        )


def attend(x: Mapping[str, Array], options: Options, count: int) -> Sequence[Array]:
    """The first `count` of the result and the logsumexp.

    What the gradient saves is among the region's arguments, so that JAX keeps it between the
    passes. Where no gradient follows, the call that gives it is dead.
    """
    names, args = list(x), list(x.values())

    def formula(*args: Array) -> list[Array]:
        return _weigh_values(dict(zip(names, args, strict=False)), options)

    def run(results: Sequence[str], *args: Array) -> list[Array]:
        return _Call(names, args, options).run_forward(results)

    def derive(variables: Sequence[int]) -> Flat:
        def backward(*args: Array) -> list[Array]:
            kept, cotangents = args[len(names) :][: len(RESULTS)], args[len(names) + len(RESULTS) :]
            saved = [kept[RESULTS.index(name)] for name in SAVED]
            wanted = [names[n] for n in variables]
            return _Call(names, args, options).run_backward(saved, cotangents, wanted)

        return backward

    if not all(0 < x[name].shape[-1] <= MAX_HEAD_SIZE for name in ("key", "value")):
        return trace(lambda *args: formula(*args)[:count], args).bind(*args)

    def save(*args: Array) -> list[Array]:
        result, logsumexp = formula(*args)
        return [result, logsumexp, logsumexp, jnp.ones_like(logsumexp)]

    saving = trace(save, args, kernels=Kernels(functools.partial(run, RESULTS), batches=True))
    args += saving.bind(*jax.lax.stop_gradient(args))
    kernels = Kernels(
        functools.partial(run, RESULTS[:count]),
        variables=tuple(range(len(names))),
        batches=True,
        before_backward=lambda *args: args[len(names) :][:count],
        derive=derive,
    )
    return trace(lambda *args: formula(*args)[:count], args, kernels=kernels).bind(*args)
