"""Attention that the compiler has found, as an op whose gradient the compiler derives.

As for `_run`, the op's argument is text. Its first line describes the types of the function.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .inline import DTYPES
from .launch import RUN, register, run, run_fake, write_header

_SAVED = "%result, %maximum, %total"


def _write_type(sizes: Sequence[Any], element: str) -> str:
    return f"tensor<{''.join(f'{n}x' if isinstance(n, int) else '?x' for n in sizes)}{element}>"


def _write_function(
    facts: Mapping[str, Any], more: str, last: str, results: str, types: str
) -> str:
    inputs = facts["inputs"]
    arguments = ", ".join(f"%x{n}: {each}" for n, each in enumerate(inputs))
    names = ", ".join(f"%x{n}" for n in range(len(inputs)))
    return f"""func.func @attention({arguments}{more}) -> ({types}) {{
  %y = func.call @region({names}) : ({", ".join(inputs)}) -> {facts["saved"][0]}
  {last}
  return {results} : {types}
}}
{facts["callee"].replace("func.func", "func.func private", 1)}"""


def write_forward(call: Mapping[str, Any]) -> str:
    """It gives the result of the compiler's `call`, and a maximum and a sum for each query."""
    callee, element = call["callee"], call["results"][0]["element"]
    others = callee["axes"] + callee["side"]
    rows = [size for dim, size in enumerate(callee["domain"]) if dim not in others]
    results = [(callee["results"][0], element), *[(rows, "f64" if element == "f64" else "f32")] * 2]
    saved = [_write_type(*each) for each in results]
    facts = {"inputs": callee["arguments"], "saved": saved, "callee": callee["text"]}
    last = f"{_SAVED} = softmax.saved %y : {saved[0]} -> {', '.join(saved)}"
    header = write_header([(DTYPES[own], sizes) for sizes, own in results])
    function = _write_function(facts, "", last, _SAVED, ", ".join(saved))
    return f"{header}// {json.dumps(facts)}\n{function}"


def write_backward(forward: str, inputs: Sequence[Tensor], wanted: Sequence[int]) -> str:
    """It takes the inputs, the forward function's results and a cotangent."""
    facts = json.loads(forward.split("\n")[1].removeprefix("//"))
    result, rows, _ = saved = facts["saved"]
    names, gradients = (", ".join(f"%{stem}{n}" for n in wanted) for stem in ("x", "dx"))
    types = ", ".join(facts["inputs"][n] for n in wanted)
    last = f"{gradients} = softmax.gradient %y by %dy for {names}"
    last += f" saved({_SAVED} : {', '.join(saved)}) : {result} -> {types}"
    more = f", %result: {result}, %maximum: {rows}, %total: {rows}, %dy: {result}"
    shapes = [(inputs[n].dtype, [(n, dim) for dim in range(inputs[n].dim())]) for n in wanted]
    return write_header(shapes) + _write_function(facts, more, last, gradients, types)


def _keep(ctx: Any, inputs: tuple[str, list[Tensor]], output: list[Tensor]) -> None:
    ctx.program = inputs[0]
    ctx.save_for_backward(*inputs[1], *output)
    ctx.mark_non_differentiable(*output[1:])


def _pull_back(ctx: Any, grads: Sequence[Tensor]) -> tuple[None, list[Tensor | None]]:
    needed, kept = ctx.needs_input_grad[1], ctx.saved_tensors
    wanted = [n for n, is_needed in enumerate(needed) if is_needed]
    found = iter(RUN(write_backward(ctx.program, kept, wanted), [*kept, grads[0].contiguous()]))
    return None, [next(found) if is_needed else None for is_needed in needed]


TRAIN = register(
    "_train(str program, Tensor[] inputs) -> Tensor[]", run, run_fake, torch.Tag.flexible_layout
)
torch.library.register_autograd(TRAIN, _pull_back, setup_context=_keep)
