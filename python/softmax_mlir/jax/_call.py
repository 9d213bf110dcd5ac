"""Calls compiled functions through XLA's FFI."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .. import _native
from .._function import find_cache

Array = Any

TARGET = "softmax_mlir"
ELEMENTS = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "bool": "i1",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
}

for _platform, _handler in _native.xla_handlers(os.fsencode(find_cache())).items():
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)


def _name_types(arrays: Sequence[Array]) -> list[str]:
    return [
        f"tensor<{''.join(f'{size}x' for size in x.shape)}{ELEMENTS[jnp.dtype(x.dtype).name]}>"
        for x in arrays
    ]


def call_op(
    op: str,
    operands: Sequence[Array],
    results: Sequence[Array],
    axes: Sequence[int] = (),
    named: Mapping[str, Array] | None = None,
    options: str = "",
) -> list[Array]:
    """Runs one op of docs/ops.md. Of `results`, only the shapes and types count."""
    inputs, given = [*operands, *(named or {}).values()], _name_types(results)
    types, names = _name_types(inputs), [f"%x{n}" for n in range(len(inputs))]
    words = [", ".join(names[: len(operands)]), f"axes {list(axes)}" if axes else ""]
    words += map(" ".join, zip(named or {}, names[len(operands) :], strict=True))
    parameters = ", ".join(map(": ".join, zip(names, types, strict=True)))
    outputs = ", ".join(f"%y{n}" for n in range(len(results)))
    text = f"""func.func @{op}({parameters}) -> ({", ".join(given)}) {{
  {outputs} = softmax.{op} {" ".join(words)} {options} : {", ".join(types)} -> {", ".join(given)}
  return {outputs} : {", ".join(given)}
}}"""
    return call_function(text, inputs, results)


def call_function(text: str, inputs: Sequence[Array], results: Sequence[Array]) -> list[Array]:
    _native.verify(text.encode(), None)
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in results]
    return list(jax.ffi.ffi_call(TARGET, shapes)(*inputs, program=text))
