"""Writes attention as a row program, with what training needs of it.

The forward function gives the result, the logsumexp and what the gradient saves. The backward
function takes these back, and asks the compiler for the gradients.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

MAX_HEAD_SIZE = 256
SAVED = ("result", "maximum", "total")
RESULTS = ("result", "logsumexp", "maximum", "total")
_MINUS_INFINITY = {"f32": "0xFF800000", "f64": "0xFFF0000000000000"}


class Operand(NamedTuple):
    """The domain is (batch..., query, key, depth, feature). None is a dynamic size, or a 1."""

    element: str
    sizes: tuple[int | None, ...]
    dims: tuple[int | None, ...]

    def __str__(self) -> str:
        sizes = ("?" if size is None else str(size) for size in self.sizes)
        return f"tensor<{'x'.join([*sizes, self.element])}>"


class Options(NamedTuple):
    scale: float = 1.0
    softcap: float | None = None
    window: tuple[int | None, int | None] = (None, None)
    """How far a query sees to the left and to the right."""
    lower_right: bool = False
    dropout: float = 0.0


def _join(names: Iterable[str]) -> str:
    return ", ".join(f"%{name}" for name in names)


class _Body:
    """The scalar code. An input is its name with `.i`."""

    def __init__(self, inputs: Mapping[str, Operand], wide: str, query: int) -> None:
        self.inputs, self.wide, self.query, self.lines = inputs, wide, query, list[str]()

    def emit(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def apply(self, op: str, *operands: str) -> str:
        return self.emit(f"{op} {', '.join(operands)} : {self.wide}")

    def number(self, value: float) -> str:
        return self.apply("arith.constant", f"{value:.17e}")

    def convert(self, value: str, source: str, target: str) -> str:
        if source == target:
            return value
        op = "extf" if target == self.wide and source != "f64" else "truncf"
        return self.emit(f"arith.{op} {value} : {source} to {target}")

    def read(self, name: str) -> str:
        return self.convert(f"%{name}.i", self.inputs[name].element, self.wide)

    def read_key(self) -> str:
        if "high_seeds" not in self.inputs:
            return "%seeds.i"
        low, high = (
            self.emit(f"arith.extui %{name}.i : i32 to i64") for name in ("seeds", "high_seeds")
        )
        high = self.emit(f"arith.shli {high}, {self.emit('arith.constant 32 : i64')} : i64")
        return self.emit(f"arith.ori {low}, {high} : i64")

    def place(self, options: Options) -> tuple[str, str]:
        """The key that the query stands at, and the key."""
        i, j = (self.emit(f"softmax.index {self.query + n}") for n in (0, 1))
        if options.lower_right:
            queries, keys = (self.emit(f"softmax.size {self.query + n}") for n in (0, 1))
            ahead = self.emit(f"arith.subi {keys}, {queries} : index")
            i = self.emit(f"arith.addi {i}, {ahead} : index")
        return i, j

    def list_bounds(self, options: Options) -> list[str]:
        (i, j), seen = self.place(options), []
        for distance, op, test in zip(
            options.window, ("subi", "addi"), ("sge", "sle"), strict=True
        ):
            if distance is not None:
                step = self.emit(f"arith.constant {distance} : index")
                edge = self.emit(f"arith.{op} {i}, {step} : index") if distance else i
                seen.append(self.emit(f"arith.cmpi {test}, {j}, {edge} : index"))
        for name, dim in (("query_lengths", self.query), ("key_lengths", self.query + 1)):
            if name in self.inputs:
                end = self.emit(
                    f"arith.index_cast %{name}.i : {self.inputs[name].element} to index"
                )
                seen.append(
                    self.emit(f"arith.cmpi slt, {self.emit(f'softmax.index {dim}')}, {end} : index")
                )
        for name, test in (("begins", "sge"), ("ends", "slt")):
            if name in self.inputs:
                edge = self.emit(f"arith.index_cast %{name}.i : i32 to index")
                seen.append(self.emit(f"arith.cmpi {test}, {j}, {edge} : index"))
        return seen

    def score(self, options: Options) -> str:
        narrow, cap = self.inputs["query"].element, options.softcap
        s = self.emit(f"softmax.dot %query.i, %key.i : {narrow}, {narrow} -> {self.wide}")
        if "scale" in self.inputs:
            s = self.apply("arith.mulf", s, self.read("scale"))
        s = self.apply("arith.mulf", s, self.number(options.scale / (cap or 1)))
        if cap:
            s = self.apply("arith.mulf", self.apply("math.tanh", s), self.number(cap))
        if "slopes" in self.inputs:
            gap = self.emit("arith.subi {}, {} : index".format(*self.place(options)))
            gap = self.emit(
                f"math.absi {self.emit(f'arith.index_cast {gap} : index to i32')} : i32"
            )
            distance = self.emit(f"arith.sitofp {gap} : i32 to {self.wide}")
            s = self.apply("arith.subf", s, self.apply("arith.mulf", self.read("slopes"), distance))
        if "bias" in self.inputs:
            s = self.apply("arith.addf", s, self.read("bias"))
        hidden = self.apply("arith.constant", _MINUS_INFINITY[self.wide])
        for is_seen in ["%mask.i"] * ("mask" in self.inputs) + self.list_bounds(options):
            s = self.apply("arith.select", is_seen, s, hidden)
        return s

    def write(self, options: Options) -> list[str]:
        e = self.apply("math.exp", self.score(options))
        total, value, zero = self.apply("softmax.sum", e), self.read("value"), self.number(0)
        if "seeds" in self.inputs:
            i, j = self.place(Options())
            bits = self.emit(f"softmax.random_bits {self.read_key()} at {i}, {j}")
            least = self.emit(f"arith.constant {get_threshold(options.dropout)} : i32")
            is_kept = self.emit(f"arith.cmpi uge, {bits}, {least} : i32")
            value = self.apply("arith.select", is_kept, value, zero)
        term = self.apply("arith.mulf", self.apply("arith.divf", e, total), value)
        is_blind = self.apply("arith.cmpf oeq,", total, zero)
        mean = self.apply("arith.select", is_blind, zero, self.apply("softmax.sum", term))
        if "seeds" in self.inputs:
            mean = self.apply("arith.mulf", mean, self.number(get_gain(options.dropout)))
        narrow = self.inputs["query"].element
        results = self.convert(mean, self.wide, narrow), self.apply("math.log", total)
        return [*self.lines, f"softmax.yield {', '.join(results)} : {narrow}, {self.wide}"]


def get_threshold(dropout: float) -> int:
    """A weight is kept if its 32 random bits are no less."""
    return min(round(dropout * 2**32), 2**32 - 1)


def get_gain(dropout: float) -> float:
    """The factor of the weights that are kept."""
    return 1 / (1 - dropout) if dropout < 1 else 0.0


class Program:
    """`inputs` has the query, key and value, and any of `mask`, `bias`, `scale`, `slopes`,
    `seeds`, `query_lengths` and `key_lengths`. Seeds of 32 bits come with `high_seeds`. `rows` is
    like the logsumexp. `begins` and `ends` give each query a range of keys.
    """

    def __init__(
        self, inputs: Mapping[str, Operand], result: Operand, rows: Operand, options: Options
    ) -> None:
        self.inputs, self.options = inputs, options
        self._types = {**inputs, **dict(zip(RESULTS, (result, rows, rows, rows), strict=True))}
        self._types |= {f"grad_{name}": each for name, each in self._types.items()}

    def _write_types(self, names: Iterable[str]) -> str:
        return ", ".join(str(self._types[name]) for name in names)

    def _write_sizes(self) -> list[str]:
        lines = []
        for dim, size in enumerate(self._types["total"].sizes):
            if size is None:
                name = next(name for name, each in self.inputs.items() if dim in each.dims)
                own = self.inputs[name]
                lines.append(f"%c{dim} = arith.constant {own.dims.index(dim)} : index")
                lines.append(f"%n{dim} = tensor.dim %{name}, %c{dim} : {own}")
        return lines

    def _write_rows(self) -> list[str]:
        rows = self._types["total"]
        inputs = self.inputs
        query, outputs = len(rows.sizes) - 1, RESULTS[:2]
        lines, maps, domain = [], [], ", ".join(f"d{d}" for d in range(query + 4))
        for name in (*inputs, *outputs):
            own = ("0" if dim is None else f"d{dim}" for dim in self._types[name].dims)
            maps.append(f"affine_map<({domain}) -> ({', '.join(own)})>")
        for name in outputs:
            each = self._types[name]
            sizes = (
                f"n{dim}" for dim, size in zip(each.dims, each.sizes, strict=True) if size is None
            )
            lines.append(f"%{name}.init = tensor.empty({_join(sizes)}) : {each}")
        arguments = (f"%{name}.i: {each.element}" for name, each in inputs.items())
        return [
            *lines,
            f"%mean, %logsumexp = softmax.rows axis {query + 1}",
            f"    side [{query + 2}, {query + 3}] maps [{', '.join(maps)}]",
            f"    ins({_join(inputs)} : {self._write_types(inputs)})",
            f"    outs(%result.init, %logsumexp.init : {self._write_types(outputs)}) {{",
            f"^bb0({', '.join(arguments)}):",
            *_Body(inputs, rows.element, query).write(self.options),
            "}",
        ]

    def _write(
        self, name: str, more: Sequence[str], lines: Sequence[str], results: Sequence[str]
    ) -> str:
        arguments = ", ".join(f"%{each}: {self._types[each]}" for each in (*self.inputs, *more))
        types = self._write_types(results)
        head = f"func.func @{name}({arguments}) -> ({types}) {{"
        return "\n".join(
            [head, *self._write_sizes(), *lines, f"return {_join(results)} : {types}", "}"]
        )

    def write_forward(self, results: Sequence[str] = RESULTS) -> str:
        """It takes the inputs, and gives these among `RESULTS`."""
        types = f"{self._types['result']} -> {self._write_types(SAVED)}"
        lines = [
            *self._write_rows(),
            f"{_join(SAVED)} = softmax.saved %mean : {types}",
        ]
        return self._write("attention", (), lines, results)

    def write_backward(self, outputs: Sequence[str], wanted: Sequence[str]) -> str:
        """It takes the inputs, `SAVED` and the cotangents of `outputs`, and gives gradients."""
        cotangents, saved = [f"grad_{name}" for name in outputs], SAVED["result" not in outputs :]
        gradients = [f"grad_{name}" for name in wanted]
        values = (name.replace("result", "mean") for name in outputs)
        lines = [
            *self._write_rows(),
            f"{_join(gradients)} = softmax.gradient {_join(values)}",
            f"    by {_join(cotangents)} for {_join(wanted)}",
            f"    saved({_join(saved)} : {self._write_types(saved)})",
            f"    : {self._write_types(outputs)} -> {self._write_types(wanted)}",
        ]
        return self._write("attention_backward", (*SAVED, *cotangents), lines, gradients)
