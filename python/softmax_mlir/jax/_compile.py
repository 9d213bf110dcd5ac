"""`compile`: any function, computed as if the exponent never ran out."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax

from ._call import Array
from ._region import trace


def stabilize(function: Callable[[], Any], strict: bool = False) -> Any:
    """Calls `function` as one region, whose operands are all that it closes over."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()

    def evaluate(*captured: Array) -> Sequence[Array]:
        results: Sequence[Array] = jax.core.eval_jaxpr(closed.jaxpr, captured)
        return results

    results = trace(evaluate, closed.consts, strict=strict).bind(*closed.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def compile(
    fn: Callable[..., Any],
    *,
    strict: bool = False,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Callable[..., Any]:
    """As `jax.jit`, but no exponential in `fn` or in its derivatives overflows or underflows.

    Row programs become calls of our kernels, and XLA compiles the rest. Where an exponential
    leaves our reach, there is a warning, or with `strict` an error.
    """
    if not callable(fn):
        raise TypeError(f"fn: expected a function, but found {type(fn).__name__}")

    @functools.wraps(fn, updated=())
    def stable(*args: Any, **kwargs: Any) -> Any:
        return stabilize(lambda: fn(*args, **kwargs), strict)

    compiled: Callable[..., Any] = jax.jit(
        stable, static_argnums=static_argnums, static_argnames=static_argnames
    )
    return compiled
