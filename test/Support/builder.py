"""Builds a function from Python expressions on tensors, and runs it."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from harness import decode, encode, run, tensor

NUMBERS = itertools.count()


@dataclass(eq=False)
class Value:
    """A tensor in the IR, with all that it takes to compute it."""

    # As in its type, so "?" where dynamic.
    sizes: tuple
    dtype: str
    name: str = field(default_factory=lambda: f"%v{next(NUMBERS)}")
    arguments: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    # Only an argument has content.
    stored: np.ndarray | None = None

    @property
    def type(self):
        return tensor(self.sizes, self.dtype)

    @property
    def array(self):
        """An argument's content in f64, after rounding to its type."""
        return decode(self.stored)

    def __add__(self, other):
        return apply("arith.addf", self, other)

    def __sub__(self, other):
        return apply("arith.subf", self, other)

    def __mul__(self, other):
        return apply("arith.mulf", self, other)

    def __truediv__(self, other):
        return apply("arith.divf", self, other)

    def __neg__(self):
        return apply("arith.negf", self)

    def __radd__(self, number):
        return splat(number, self) + self

    def __rsub__(self, number):
        return splat(number, self) - self

    def __rmul__(self, number):
        return splat(number, self) * self

    def __rtruediv__(self, number):
        return splat(number, self) / self


def given(content, dtype="f32", dynamic=()):
    """An argument of the function. `dynamic` lists the dimensions that its type leaves open."""
    stored = encode(content, dtype)
    sizes = tuple("?" if d in dynamic else size for d, size in enumerate(stored.shape))
    value = Value(sizes, dtype, stored=stored)
    value.arguments = [value]
    return value


def join(values, part):
    return ", ".join(getattr(value, part) for value in values)


def collect(values, part):
    return list(dict.fromkeys(item for value in values for item in getattr(value, part)))


def define(text, operands, *results):
    """The results of the op `text`, which are described as (sizes, dtype)."""
    values = [Value(tuple(sizes), dtype) for sizes, dtype in results]
    for value in values:
        value.arguments = collect(operands, "arguments")
        value.lines = [*collect(operands, "lines"), f"{join(values, 'name')} = {text}"]
    return values[0] if len(values) == 1 else values


def literal(number, dtype):
    """In hexadecimal, which can also spell an infinity."""
    stored = encode(number, dtype)
    return f"0x{int(stored.view(f'u{stored.itemsize}')):X}"


def splat(number, like):
    text = f"arith.constant dense<{literal(number, like.dtype)}> : {like.type}"
    return define(text, [], (like.sizes, like.dtype))


def apply(op, x, *others):
    """An op of arith or math on whole tensors. A number stands for a constant tensor."""
    operands = [x, *(v if isinstance(v, Value) else splat(v, x) for v in others)]
    return define(f"{op} {join(operands, 'name')} : {x.type}", operands, (x.sizes, x.dtype))


def select(mask, x, number):
    operands = [mask, x, splat(number, x)]
    text = f"arith.select {join(operands, 'name')} : {mask.type}, {x.type}"
    return define(text, operands, (x.sizes, x.dtype))


def cast(op, x, dtype):
    return define(f"{op} {x.name} : {x.type} to {tensor(x.sizes, dtype)}", [x], (x.sizes, dtype))


def empty(like, dtype=None):
    dtype, extents = dtype or like.dtype, []
    for d in (d for d, size in enumerate(like.sizes) if size == "?"):
        at = define(f"arith.constant {d} : index", [], ((), "index"))
        text = f"tensor.dim {like.name}, {at.name} : {like.type}"
        extents.append(define(text, [like, at], ((), "index")))
    text = f"tensor.empty({join(extents, 'name')}) : {tensor(like.sizes, dtype)}"
    return define(text, extents, (like.sizes, dtype))


def define_linalg(head, inputs, init, tail):
    ins = f"ins({join(inputs, 'name')} : {join(inputs, 'type')})"
    text = f"linalg.{head} {ins} outs({init.name} : {init.type}) {tail}"
    return define(text, [*inputs, init], (init.sizes, init.dtype))


def linalg(op, *inputs):
    """A named elementwise op, whose result is like its last input."""
    return define_linalg(op, inputs, empty(inputs[-1]), f"-> {inputs[-1].type}")


def broadcast(x, like, dimensions):
    return define_linalg("broadcast", [x], empty(like, x.dtype), f"dimensions = {dimensions}")


def generic(body, x, *others, out=None):
    """A linalg.generic over the dimensions i, j, ... of `x`.

    Each of `others` is a value and its subscripts, such as "i, 0". The body sees the elements as
    %a, %b, ..., and defines %r.
    """
    dims, init = ", ".join("ijkl"[: len(x.sizes)]), empty(x, out)
    inputs, subscripts = zip((x, dims), *others, strict=True)
    maps = ", ".join(f"affine_map<({dims}) -> ({each})>" for each in (*subscripts, dims))
    kinds = ", ".join(['"parallel"'] * len(x.sizes))
    elements = "".join(f"%{'abcd'[n]}: {value.dtype}, " for n, value in enumerate(inputs))
    region = f"^bb0({elements}%unused: {init.dtype}):\n{body}\nlinalg.yield %r : {init.dtype}"
    head = f"generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
    return define_linalg(head, inputs, init, f"{{\n{region}\n}} -> {init.type}")


def evaluate(values, *flags, **options):
    """The content of each value, from one function. Arguments are in the order of first use."""
    arguments = collect(values, "arguments")
    signature = ", ".join(f"{each.name}: {each.type}" for each in arguments)
    source = [
        f"func.func @f({signature}) -> ({join(values, 'type')}) {{",
        *collect(values, "lines"),
        f"return {join(values, 'name')} : {join(values, 'type')}\n}}",
    ]
    inputs = [each.stored for each in arguments]
    return run("\n".join(source), inputs, *flags, results=len(values), **options)
