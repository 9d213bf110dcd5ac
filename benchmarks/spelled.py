"""Writes linalg op by op, as frontends do. The tests of raising use it too."""

from collections.abc import Sequence
from dataclasses import dataclass

STARTS = {"addf": "0.0", "maximumf": "-inf", "maxnumf": "nan", "minimumf": "inf"}
BITS = {
    "f16": {"-inf": "0xFC00", "inf": "0x7C00", "nan": "0x7E00"},
    "bf16": {"-inf": "0xFF80", "inf": "0x7F80", "nan": "0x7FC0"},
    "f32": {"-inf": "0xFF800000", "inf": "0x7F800000", "nan": "0x7FC00000"},
    "f64": {"-inf": "0xFFF0000000000000", "inf": "0x7FF0000000000000", "nan": "0x7FF8000000000000"},
}


@dataclass(frozen=True)
class Tensor:
    """Each dimension is named by a letter."""

    name: str
    dims: str
    dtype: str


class Program:
    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes
        self.arguments: list[Tensor] = []
        self.lines: list[str] = []

    def type_of(self, x: Tensor) -> str:
        return f"tensor<{''.join(f'{self.sizes[d]}x' for d in x.dims)}{x.dtype}>"

    def argument(self, dims: str, dtype: str = "f32") -> Tensor:
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", dims, dtype))
        return self.arguments[-1]

    def define(self, text: str, dims: str = "", dtype: str = "") -> Tensor:
        """`text` may name the result's type as {t}."""
        result = Tensor(f"%v{len(self.lines)}", dims, dtype)
        self.lines.append(f"{result.name} = {text.replace('{t}', self.type_of(result))}")
        return result

    def generic(self, body: str, inputs: Sequence[Tensor], init: Tensor, loops: str) -> Tensor:
        """`body` sees %a, %b, ... and %out, and defines %r."""
        domain = ", ".join(loops)
        subscripts = [", ".join(x.dims) for x in [*inputs, init]]
        maps = ", ".join(f"affine_map<({domain}) -> ({each})>" for each in subscripts)
        kinds = ", ".join('"parallel"' if d in init.dims else '"reduction"' for d in loops)
        names, types = ", ".join(x.name for x in inputs), ", ".join(map(self.type_of, inputs))
        elements = "".join(f"%{'abcd'[n]}: {x.dtype}, " for n, x in enumerate(inputs))
        text = f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins({names} : {types}) outs({init.name} : {{t}}) {{
          ^bb0({elements}%out: {init.dtype}):
            {body}
            linalg.yield {"%r" if body else "%a"} : {init.dtype}
          }} -> {{t}}"""
        return self.define(text, init.dims, init.dtype)

    def map(self, body: str, *inputs: Tensor, dims: str = "", dtype: str = "") -> Tensor:
        """The result is like the first input, unless told otherwise."""
        init = self.define("tensor.empty() : {t}", dims or inputs[0].dims, dtype or inputs[0].dtype)
        return self.generic(body, inputs, init, init.dims)

    def apply(self, op: str, *inputs: Tensor) -> Tensor:
        operands = ", ".join(f"%{name}" for name in "abcd"[: len(inputs)])
        return self.map(f"%r = {op} {operands} : {inputs[0].dtype}", *inputs)

    def reduce(self, op: str, x: Tensor, axes: str, start: str = "") -> Tensor:
        dims, start = "".join(d for d in x.dims if d not in axes), start or STARTS[op]
        seed = self.define(f"arith.constant {BITS[x.dtype].get(start, start)} : {x.dtype}")
        empty = self.define("tensor.empty() : {t}", dims, x.dtype)
        fill = f"linalg.fill ins({seed.name} : {x.dtype}) outs({empty.name} : {{t}}) -> {{t}}"
        body = f"%r = arith.{op} %out, %a : {x.dtype}"
        return self.generic(body, [x], self.define(fill, dims, x.dtype), x.dims)

    def softmax(self, x: Tensor, axes: str, maximum: str = "maximumf") -> Tensor:
        """With no `maximum`, it is the formula that overflows."""
        if maximum:
            top = self.map("", self.reduce(maximum, x, axes), dims=x.dims)
            x = self.apply("arith.subf", x, top)
        e = self.apply("math.exp", x)
        return self.apply("arith.divf", e, self.map("", self.reduce("addf", e, axes), dims=x.dims))

    def finish(self, *results: Tensor) -> str:
        arguments = ", ".join(f"{x.name}: {self.type_of(x)}" for x in self.arguments)
        types = ", ".join(map(self.type_of, results))
        ending = f"return {', '.join(x.name for x in results)} : {types}"
        head = f"func.func @main({arguments}) -> ({types}) {{"
        return "\n".join([head, *self.lines, ending, "}"])
