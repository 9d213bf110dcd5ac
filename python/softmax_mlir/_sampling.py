"""Writes the programs of `sample` and `filtered_softmax`, for logits of two dimensions."""

import math
import numbers
from collections.abc import Mapping, Sequence

# In the order of the ops' keywords. Each is a scalar, or a tensor of rank 0 or 1.
STREAM, CUTS = ("seed", "offset"), ("temperature", "top_k", "top_p", "min_p")
INTEGERS = (*STREAM, "top_k")
MAX_WIDTH = 1 << 24
_RANGES = {"temperature": (0, math.inf), "top_k": (-1, math.inf), "top_p": (0, 1), "min_p": (0, 1)}


def read_number(name: str, value: object) -> int | float:
    """A setting that is a number, as an int64 or a float."""
    kind = numbers.Integral if name in INTEGERS else numbers.Real
    if not isinstance(value, kind) or isinstance(value, bool):
        wanted = "an integer" if name in INTEGERS else "a number"
        raise TypeError(f"{name} must be {wanted} or have one per row, not {type(value).__name__}")
    number = int(value) if name in INTEGERS else float(value)  # type: ignore[call-overload]
    low, high = _RANGES.get(name, (-(2**63), 2**64 - 1))
    if not low <= number <= high:
        raise ValueError(f"{name} must be in [{low}, {high}], not {value}")
    if name in STREAM and number >= 2**63:
        return number - 2**64
    return min(number, MAX_WIDTH) if name == "top_k" else number


def check_width(shape: Sequence[int]) -> None:
    if not shape or not 0 < shape[-1] <= MAX_WIDTH:
        raise ValueError(
            f"logits must have a last dimension of 1 to {MAX_WIDTH}, not shape {tuple(shape)}"
        )


def _write_scores(inputs: Mapping[str, str], wide: str, softcap: float | None) -> str:
    """`inputs` has the element types of "logits", "bias" and "mask"."""

    def read(name: str) -> str:
        if (own := inputs[name]) == wide:
            return f"arith.bitcast %{name}.i : {own} to {own}"
        return f"arith.{'truncf' if own == 'f64' else 'extf'} %{name}.i : {own} to {wide}"

    lines = [read("logits")]

    def add(text: str) -> None:
        """`@` stands for the value before."""
        lines.append(f"{text.replace('@', f'%v{len(lines) - 1}')} : {wide}")

    constants = [f"%hidden = arith.constant 0x{'FFF' + '0' * 13 if wide == 'f64' else 'FF800000'}"]
    if softcap:
        constants += [f"%cap = arith.constant {softcap:.17e}"]
        add("arith.divf @, %cap")
        add("math.tanh @")
        add("arith.mulf @, %cap")
        lines.append(f"arith.cmpf oeq, %v0, %hidden : {wide}")
        add(f"arith.select @, %hidden, %v{len(lines) - 2}")
    if "bias" in inputs:
        lines.append(read("bias"))
        add(f"arith.addf %v{len(lines) - 2}, @")
    if "mask" in inputs:
        add("arith.select %mask.i, @, %hidden")
    body = [f"{each} : {wide}" for each in constants] + [
        f"%v{n} = {x}" for n, x in enumerate(lines)
    ]
    types = [f"tensor<?x?x{element}>" for element in inputs.values()]
    return f"""%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %logits, %c0 : {types[0]}
  %words = tensor.dim %logits, %c1 : {types[0]}
  %empty = tensor.empty(%rows, %words) : tensor<?x?x{wide}>
  %scores = softmax.rows axes []
      ins({", ".join(f"%{name}" for name in inputs)} : {", ".join(types)})
      outs(%empty : tensor<?x?x{wide}>) {{
  ^bb0({", ".join(f"%{name}.i: {element}" for name, element in inputs.items())}):
    {" ".join(body)}
    softmax.yield %v{len(lines) - 1} : {wide}
  }}"""


def write(
    op: str,
    inputs: Mapping[str, tuple[str, int | None]],
    results: Sequence[str],
    softcap: float | None,
) -> str:
    """`inputs` has each argument's element type and rank, which is None for a scalar."""

    def get_type(element: str, rank: int | None) -> str:
        return element if rank is None else f"tensor<{'?x' * rank}{element}>"

    lines, source, types = [], "%logits", [get_type(*inputs["logits"])]
    wide = "f64" if inputs["logits"][0] == "f64" else "f32"
    matrices = {name: element for name, (element, rank) in inputs.items() if rank == 2}
    if softcap or len(matrices) > 1:
        lines, source, types = (
            [_write_scores(matrices, wide, softcap)],
            "%scores",
            [get_type(wide, 2)],
        )
    words = []
    for name in (name for name in (*STREAM, *CUTS) if name in inputs):
        element, rank = inputs[name]
        types.append(get_type(element, rank or 0))
        words.append(f"{name} %{name}{'.t' * (rank is None)}")
        if rank is None:
            lines.append(f"%{name}.t = tensor.from_elements %{name} : {types[-1]}")
    given = ", ".join(get_type(element, 1 if op == "sample" else 2) for element in results)
    names = ", ".join(f"%y{n}" for n in range(len(results)))
    lines.append(
        f"{names} = softmax.{op} {source} axis 1 {' '.join(words)} : {', '.join(types)} -> {given}"
    )
    arguments = ", ".join(f"%{name}: {get_type(*each)}" for name, each in inputs.items())
    body = "\n  ".join(lines)
    return f"func.func @{op}({arguments}) -> ({given}) {{\n  {body}\n  return {names} : {given}\n}}"
