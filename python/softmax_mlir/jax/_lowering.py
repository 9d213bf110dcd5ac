"""Lowers a jaxpr to StableHLO, lets the compiler take what is its own, and gives XLA the rest."""

import json
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

from .. import _native
from ._call import ELEMENTS, TARGET

_DTYPES = {element: name for name, element in ELEMENTS.items()}
_SYMBOL = re.compile(r'@(?:"(?:[^"\\\n]|\\[0-9A-F]{2}|\\\\)+"|[A-Za-z_][\w.$]*)', re.ASCII)
_PACKAGE = Path(__file__).parents[1]


def _write_module(ctx: Any, function: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, Any]:
    """A module with `function`, and copies of what it refers to in the one that JAX is writing."""
    module, outer = ir.Module.create(), ctx.module_context
    main = func.FuncOp(
        "softmax_mlir.region", ([x.type for x in args], []), ip=ir.InsertionPoint(module.body)
    )
    with ir.InsertionPoint(main.add_entry_block()):
        results = mlir.lower_fun(function, multiple_results=True)(ctx, *main.arguments)
        func.ReturnOp(list(results))
    signature = ir.FunctionType.get([x.type for x in args], [x.type for x in results])
    main.attributes["function_type"] = ir.TypeAttr.get(signature)
    pending, seen = [main], set()
    while pending:
        text = pending.pop().operation.get_asm(print_generic_op_form=True, large_elements_limit=0)
        for spelled in _SYMBOL.findall(text):
            name = ir.FlatSymbolRefAttr(ir.Attribute.parse(spelled)).value
            if name not in seen and name in outer.symbol_table:
                seen.add(name)
                pending.append(
                    outer.symbol_table[name].operation.clone(ir.InsertionPoint(module.body))
                )
    return module, main


def _report(notes: Sequence[dict[str, Any]], strict: bool) -> None:
    for note in notes:
        if not note["warns"]:
            continue
        lines = [line for line in note["lines"] if _PACKAGE not in Path(line[0]).parents]
        file, line = lines[0] if lines else ("<unknown>", 0)
        if strict:
            raise ValueError(f"softmax_mlir: {file}:{line}: {note['text']}")
        warnings.warn_explicit(f"softmax_mlir: {note['text']}", RuntimeWarning, file, line)


def _describe(values: Sequence[Any]) -> list[Any]:
    types = [ir.RankedTensorType(x.type) for x in values]
    return [jax.core.ShapedArray(x.shape, jnp.dtype(_DTYPES[str(x.element_type)])) for x in types]


def _link(ctx: Any, main: Any, programs: dict[str, str]) -> None:
    """Makes a custom call of each call of a program."""
    calls = []

    def visit(op: Any) -> Any:
        if op.name == "func.call" and op.opview.callee.value in programs:
            calls.append(op.opview)
        return ir.WalkResult.ADVANCE

    main.operation.walk(visit)
    for call in calls:
        own = ctx.replace(avals_in=_describe(call.operands), avals_out=_describe(call.results))
        with ir.InsertionPoint(call), call.location:
            lower = jax.ffi.ffi_lowering(TARGET)
            results = lower(own, *call.operands, program=programs[call.callee.value])
        for old, new in zip(call.results, results, strict=True):
            old.replace_all_uses_with(new)
        call.erase()


def lower(
    ctx: Any, function: Callable[..., Any], args: Sequence[Any], cotangents: int, strict: bool
) -> Sequence[Any]:
    """The last `cotangents` arguments start a backward pass."""
    module, main = _write_module(ctx, function, args)
    if cotangents:
        first = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), len(args) - cotangents)
        main.attributes["softmax.first_cotangent"] = first
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    answer = json.loads(_native.outline_stablehlo(text.encode()))
    _report(answer["notes"], strict)

    module = ir.Module.parse(answer["ops"]["module"])
    main = ir.SymbolTable(module.operation)["softmax_mlir.region"].operation
    main = main.clone(ir.InsertionPoint(ctx.module_context.module.body))
    main.attributes["sym_visibility"] = ir.StringAttr.get("private")
    if cotangents:
        del main.attributes["softmax.first_cotangent"]
    name = ctx.module_context.symbol_table.insert(main)
    _link(ctx, main, answer["ops"]["programs"])
    return list(func.CallOp(list(main.type.results), name.value, list(args)).results)
