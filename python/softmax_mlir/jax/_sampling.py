"""From logits to tokens. See docs/language-models.md."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .. import _sampling
from .._linear import check_positive
from ._arguments import as_floats
from ._call import ELEMENTS, Array, call_function

Arrays = Mapping[str, Array]


def _call(op: str, dtypes: Sequence[Any], softcap: float | None, arrays: Arrays) -> list[Array]:
    """`vmap` adds rows, unless their numbers decide the draws."""

    @jax.custom_batching.custom_vmap  # type: ignore[misc]
    def run(arrays: Arrays) -> list[Array]:
        arrays = {"logits": arrays["logits"], **arrays}
        types = {name: (ELEMENTS[x.dtype.name], x.ndim) for name, x in arrays.items()}
        text = _sampling.write(op, types, [ELEMENTS[each.name] for each in dtypes], softcap)
        shape = arrays["logits"].shape[: 1 if op == "sample" else 2]
        results = [jax.ShapeDtypeStruct(shape, dtype) for dtype in dtypes]
        return call_function(text, list(arrays.values()), results)

    @run.def_vmap  # type: ignore[misc]
    def run_batch(size: int, batched: Sequence[Arrays], arrays: Arrays) -> Any:
        arrays = {
            name: x if batched[0][name] else jnp.broadcast_to(x, (size, *x.shape))
            for name, x in arrays.items()
        }
        rows = arrays["logits"].shape[1]
        is_shared = all(arrays[name].ndim == 1 for name in _sampling.STREAM if name in arrays)
        if op == "sample" and is_shared and rows > 1:
            return jax.lax.map(run, arrays), [True] * len(dtypes)
        flat = {
            name: jnp.repeat(x, rows) if x.ndim == 1 else x.reshape(size * rows, *x.shape[2:])
            for name, x in arrays.items()
        }
        return [x.reshape(size, rows, *x.shape[1:]) for x in run(flat)], [True] * len(dtypes)

    return list(run(jax.lax.stop_gradient(arrays)))


def _spread(name: str, x: Array, shape: tuple[int, ...]) -> Array:
    sizes = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.ndim > len(shape) or any(own not in (1, size) for own, size in sizes):
        raise ValueError(
            f"{name}: expected a shape that broadcasts to {shape}, but found {x.shape}"
        )
    return jnp.broadcast_to(x, shape)


def _read_setting(name: str, value: Any, logits: Array) -> Array:
    is_integer = name in _sampling.INTEGERS
    if not hasattr(value, "dtype"):
        read = functools.partial(_sampling.read_number, name)
        value = list(map(read, value)) if isinstance(value, list | tuple) else read(value)
    x = jnp.asarray(value)
    if is_integer and not jnp.issubdtype(x.dtype, jnp.signedinteger):
        raise TypeError(f"{name}: expected signed integers, but found {x.dtype}")
    x = x.astype(
        jnp.promote_types(x.dtype, "int32")
        if is_integer
        else jnp.promote_types(logits.dtype, "float32")
    )
    if x.ndim == 0:
        return x
    x = x[..., 0] if x.ndim == logits.ndim and x.shape[-1] == 1 else x
    if name == "seed" and x.shape != logits.shape[:-1]:
        raise ValueError(f"seed: expected shape () or {logits.shape[:-1]}, but found {x.shape}")
    return _spread(name, x, logits.shape[:-1]).reshape(-1)


def _read(logits: Array, bias: Any, mask: Any, softcap: Any, settings: Mapping[str, Any]) -> Arrays:
    _sampling.check_width(logits.shape)
    if softcap is not None:
        check_positive("softcap", softcap)
    matrices = {"logits": logits}
    if bias is not None:
        matrices["bias"] = as_floats("bias", bias)
    if mask is not None:
        matrices["mask"] = mask = jnp.asarray(mask)
        if mask.dtype != bool:
            raise TypeError(f"mask: expected bool, but found {mask.dtype}")
    return {
        name: _spread(name, x, logits.shape).reshape(-1, logits.shape[-1])
        for name, x in matrices.items()
    } | {name: _read_setting(name, x, logits) for name, x in settings.items() if x is not None}


def sample(
    logits: Array,
    *,
    temperature: Any = 1.0,
    top_k: Any = None,
    top_p: Any = None,
    min_p: Any = None,
    bias: Array | None = None,
    mask: Array | None = None,
    softcap: float | None = None,
    key: Array | None = None,
    seed: Any = None,
    offset: Any = None,
    return_log_prob: bool = False,
) -> Any:
    """Draws a token from `filtered_softmax` of each row, along the last axis.

    It needs a `key` of `jax.random`, or else a `seed`. `return_log_prob` adds the logarithm of the
    probability that each token was drawn with.
    """
    logits = as_floats("logits", logits)
    if (key is None) == (seed is None) or (seed is None and offset is not None):
        raise ValueError("expected either a key, or a seed and perhaps an offset")
    rows = logits.shape[:-1]
    if key is not None:
        seed, offset = jax.random.bits(key, (2, *rows), "uint32").astype("int32")
    settings = {"seed": seed, "offset": offset, "temperature": temperature}
    settings |= {"top_k": top_k, "top_p": top_p, "min_p": min_p}
    dtypes = (jnp.dtype("int32"), jnp.promote_types(logits.dtype, "float32"))
    arrays = _read(logits, bias, mask, softcap, settings)
    found = _call("sample", dtypes[: 1 + bool(return_log_prob)], softcap, arrays)
    return tuple(x.reshape(rows) for x in found) if return_log_prob else found[0].reshape(rows)


def filtered_softmax(
    logits: Array,
    *,
    temperature: Any = 1.0,
    top_k: Any = None,
    top_p: Any = None,
    min_p: Any = None,
    bias: Array | None = None,
    mask: Array | None = None,
    softcap: float | None = None,
) -> Array:
    """The softmax, along the last axis, of the tokens that the cuts keep. It has no gradient.

    Each setting is a number, or has a value per row. The logits are capped, `bias` is added, and
    `mask` hides where it is false. Then the settings apply in turn. Ties go to the lower index.
    """
    logits = as_floats("logits", logits)
    settings = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    arrays = _read(logits, bias, mask, softcap, settings)
    wide = jnp.promote_types(logits.dtype, "float32")
    return _call("filtered_softmax", [wide], softcap, arrays)[0].reshape(logits.shape)
