"""One primitive for all that we compile.

It holds a jaxpr, which is stabilized only when it is lowered. So each of JAX's transformations sees
the formula as it was written, and gives another region. A gradient is a formula like any other.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from ._call import Array
from ._lowering import lower

# Takes and gives flat lists of arrays.
Flat = Callable[..., Sequence[Array]]


@dataclasses.dataclass(frozen=True)
class Kernels:
    """Named ops that compute a region and, from its arguments and cotangents, some gradients."""

    forward: Flat
    backward: Flat | None = None
    # The numbers of the arguments whose gradients those are.
    variables: tuple[int, ...] = ()
    # Whether both also work with one more dimension in front of all operands.
    batches: bool = False
    # Takes the place of `forward` where `backward` will follow.
    before_backward: Flat | None = None
    # Takes the place of `backward`, and gives one for just the variables that it is passed.
    derive: Callable[[Sequence[int]], Flat] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Region:
    jaxpr: Any
    strict: bool = False
    kernels: Kernels | None = None
    # So many of the last arguments start a backward pass.
    cotangents: int = 0
    # What it is the forward mode of, if it is one. Its tangents follow that region's arguments.
    derivative: "_Derivative | None" = None

    def __repr__(self) -> str:
        return str(self.jaxpr)

    def evaluate(self, *args: Array) -> Sequence[Array]:
        results: Sequence[Array] = core.jaxpr_as_fun(self.jaxpr)(*args)
        return results

    def bind(self, *args: Array) -> Sequence[Array]:
        results: Sequence[Array] = _primitive.bind(*args, region=self)
        return results

    def list_floats(self) -> list[int]:
        """The numbers of the results that have a derivative."""
        return [
            n for n, x in enumerate(self.jaxpr.out_avals) if jnp.issubdtype(x.dtype, jnp.inexact)
        ]

    def restrict(
        self, args: Sequence[Array], variables: Sequence[int], wanted: Sequence[int]
    ) -> Any:
        """A function of these arguments alone, which gives the wanted results, and then all."""

        def restricted(*values: Array) -> Any:
            given = dict(zip(variables, values, strict=True))
            results = self.evaluate(*(given.get(n, x) for n, x in enumerate(args)))
            return [results[n] for n in wanted], results

        return restricted


def trace(function: Flat, args: Sequence[Array], **fields: Any) -> Region:
    """`function` must close over no tracer."""
    return Region(jax.make_jaxpr(function)(*args), **fields)


def _trace_joint(region: Region, variables: Sequence[int], wanted: Sequence[int]) -> Region:
    """From the arguments and the wanted results' cotangents, to all results and the gradients."""
    count = len(region.jaxpr.in_avals)

    def joint(*args: Array) -> Sequence[Array]:
        function = region.restrict(args[:count], variables, wanted)
        _, pull, results = jax.vjp(function, *(args[n] for n in variables), has_aux=True)
        return [*results, *pull(list(args[count:]))]

    avals = [*region.jaxpr.in_avals, *(region.jaxpr.out_avals[n] for n in wanted)]
    return trace(joint, avals, strict=region.strict, cotangents=len(wanted))


class _Derivative:
    """Of one region, for some of its arguments.

    The forward and the backward pass are both taken from one joint region, whose common ops XLA
    then computes once.
    """

    def __init__(self, region: Region, variables: Sequence[int]) -> None:
        self._region, self._variables, self._floats = region, variables, region.list_floats()
        self.arity = len(region.jaxpr.in_avals)
        self._get_joint = functools.cache(functools.partial(_trace_joint, region, variables))
        kernels = region.kernels
        if kernels and not set(variables) <= set(kernels.variables):
            kernels = None
        if kernels and kernels.derive:
            backward = kernels.derive(variables)
            kernels = dataclasses.replace(kernels, backward=backward, variables=tuple(variables))
        self._kernels = kernels if kernels and kernels.backward else None

    def _run_forward(self, *args: Array) -> Sequence[Array]:
        results = self._region.jaxpr.out_avals
        try:
            joint = self._get_joint(tuple(self._floats))
        except (ValueError, NotImplementedError):
            # It has only a forward mode, as a `while_loop` does.
            return self._region.bind(*args)
        zeros = [ad.zeros_like_aval(results[n]) for n in self._floats]
        return joint.bind(*args, *zeros)[: len(results)]

    def forward(self, args: Sequence[Array]) -> Sequence[Array]:
        kernels = self._region.kernels or Kernels(self._run_forward)
        if self._kernels and (forward := self._kernels.before_backward):
            kernels = dataclasses.replace(kernels, forward=forward)
        return dataclasses.replace(self._region, kernels=kernels).bind(*args)

    def push(self, args: Sequence[Array], tangents: Sequence[Array]) -> dict[int, Array]:
        def function(*both: Array) -> Any:
            own = self._region.restrict(both[: len(args)], self._variables, self._floats)
            primals = tuple(both[n] for n in self._variables)
            return jax.jvp(own, primals, both[len(args) :], has_aux=True)[1]

        both = [*args, *tangents]
        pushed = trace(function, both, strict=self._region.strict, derivative=self).bind(*both)
        return dict(zip(self._floats, pushed, strict=True))

    def pull(self, args: Sequence[Array], cotangents: Sequence[Array | None]) -> Sequence[Array]:
        given = {n: x for n, x in zip(self._floats, cotangents, strict=True) if x is not None}
        joint, first = self._get_joint(tuple(given)), len(self._region.jaxpr.out_avals)
        named = self._kernels

        def run(*both: Array) -> Sequence[Array]:
            if not (named and named.backward):
                return joint.bind(*both)[first:]
            gradients = dict(zip(named.variables, named.backward(*both), strict=True))
            return [gradients[n] for n in self._variables]

        both = [*args, *given.values()]
        kernels = Kernels(run, batches=bool(named and named.batches))
        backward = trace(lambda *x: joint.evaluate(*x)[first:], both, kernels=kernels)
        return dataclasses.replace(backward, strict=joint.strict).bind(*both)


def _differentiate(args: Sequence[Array], tangents: Sequence[Array], *, region: Region) -> Any:
    variables = [
        n
        for n, x in enumerate(tangents)
        if not isinstance(x, ad.Zero) and jnp.issubdtype(jax.typeof(args[n]).dtype, jnp.inexact)
    ]
    if variables and region.list_floats():
        derivative = _Derivative(region, variables)
        results = derivative.forward(args)
        pushed = derivative.push(args, [tangents[n] for n in variables])
    else:
        results, pushed = region.bind(*args), {}
    zeros = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return results, [pushed.get(n, zero) for n, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Array], *args: Array, region: Region) -> Sequence[Array | None]:
    given = [None if isinstance(x, ad.Zero) else x for x in cotangents]
    linear = [n for n, x in enumerate(args) if ad.is_undefined_primal(x)]
    if all(x is None for x in given):
        return [None] * len(args)
    if (own := region.derivative) and linear[0] >= own.arity:
        gradients = dict(enumerate(own.pull(args[: own.arity], given), own.arity))
    else:
        points = [ad.zeros_like_aval(x.aval) if n in linear else x for n, x in enumerate(args)]
        pulled = _Derivative(region, linear).pull(points, [given[n] for n in region.list_floats()])
        gradients = dict(zip(linear, pulled, strict=True))
    return [gradients[n] if n in linear else None for n in range(len(args))]


def _find_batched(
    region: Region, vmap: Callable[[Flat], Flat], args: Sequence[Array]
) -> list[bool]:
    """Which results differ along the mapped axis. Callers such as `jacfwd` rely on that."""
    batched = [False] * len(region.jaxpr.out_avals)
    probe = jax.custom_batching.custom_vmap(lambda *results: list(results))

    def note(_: int, flags: list[bool], *results: Array) -> Any:
        batched[:] = flags
        return list(results), flags

    probe.def_vmap(note)
    jax.eval_shape(vmap(lambda *x: probe(*region.evaluate(*x))), *args)
    return batched


def _batch(axis: Any, args: Sequence[Array], dims: Sequence[int | None], *, region: Region) -> Any:
    if all(dim is None for dim in dims) and not region.jaxpr.effects:
        return region.bind(*args), [None] * len(region.jaxpr.out_avals)
    kernels = region.kernels if region.kernels and region.kernels.batches else None
    if kernels:
        args = [batching.bdim_at_front(x, d, axis.size) for x, d in zip(args, dims, strict=True)]
        dims = [0] * len(args)
    vmap = functools.partial(
        jax.vmap, in_axes=tuple(dims), axis_size=axis.size, axis_name=axis.name
    )
    places = [0 if kernels or each else None for each in _find_batched(region, vmap, args)]
    function = vmap(lambda *x: list(region.evaluate(*x)), out_axes=places)
    return trace(function, args, strict=region.strict, kernels=kernels).bind(*args), places


def _lower(ctx: Any, *args: Any, region: Region) -> Any:
    if ctx.tokens_in.effects():
        raise NotImplementedError("softmax_mlir: cannot compile a function with ordered effects")
    if not all(isinstance(size, int) for x in (*ctx.avals_in, *ctx.avals_out) for size in x.shape):
        raise NotImplementedError("softmax_mlir: cannot compile a function of symbolic sizes")
    if region.kernels:
        return mlir.lower_fun(region.kernels.forward, multiple_results=True)(ctx, *args)
    return lower(ctx, region.evaluate, args, region.cotangents, region.strict)


def _run(*args: Array, region: Region) -> Any:
    with jax.disable_jit(False):
        return jax.jit(region.bind)(*args)


_primitive = core.Primitive("softmax_mlir")
_primitive.multiple_results = True
_primitive.def_impl(_run)
_primitive.def_effectful_abstract_eval(
    lambda *_, region: (region.jaxpr.out_avals, region.jaxpr.effects)
)
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, _lower)
