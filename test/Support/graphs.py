"""A formula as a graph, which is spelled as one row program or as linalg op by op."""

from dataclasses import dataclass

import numpy as np
from harness import decode, encode, tensor
from products import Products
from spelled import BITS

FUNCTIONS = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.negf": np.negative,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.select": np.where,
    "arith.cmpf ole,": np.less_equal,
    "math.absf": np.abs,
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.expm1": np.expm1,
    "math.log": np.log,
    "math.log1p": np.log1p,
    "math.sqrt": np.sqrt,
    "math.tanh": np.tanh,
}


def round_to(values, dtype):
    """To the nearest number of a float type, with ties to even."""
    if dtype != "bf16":
        return decode(encode(values, dtype))
    bits = np.array(values, "f4").view("u4")
    rounded = ((bits + (bits >> 16 & 1) + 0x7FFF) & 0xFFFF0000).astype("u4").view("f4")
    return np.where(np.isnan(values), np.nan, rounded).astype("f8")


@dataclass(eq=False)
class Node:
    graph: "Graph"
    op: str
    operands: tuple
    # A letter for each dimension that it varies along.
    dims: str
    # Roughly, in a type that holds exp(5000), and with an axis for each dimension of the domain.
    value: np.ndarray
    dtype: str
    # An input's content, or an index's dimension.
    detail: object = None

    def __add__(self, other):
        return self.graph.apply("arith.addf", self, other)

    def __sub__(self, other):
        return self.graph.apply("arith.subf", self, other)

    def __mul__(self, other):
        return self.graph.apply("arith.mulf", self, other)

    def __truediv__(self, other):
        return self.graph.apply("arith.divf", self, other)

    def then(self, op):
        return self.graph.apply(op, self)


class Graph:
    """`sizes` is the domain. Floats are computed in `compute`."""

    def __init__(self, sizes, axes, side, compute):
        self.sizes, self.axes, self.side, self.compute = sizes, axes, side, compute
        self.domain = "".join(sizes)
        self.rows = self.order(set(sizes) - set(axes + side))
        self.nodes, self.outputs = [], []

    def order(self, dims):
        return "".join(d for d in self.domain if d in dims)

    def get_shape(self, dims):
        return [size if d in dims else 1 for d, size in self.sizes.items()]

    def add(self, op, operands, dims, value, dtype=None, detail=None):
        value = np.broadcast_to(np.asarray(value, np.longdouble), self.get_shape(dims))
        self.nodes.append(Node(self, op, operands, dims, value, dtype or self.compute, detail))
        return self.nodes[-1]

    def input(self, dims, content, dtype):
        """`content` is in the domain's order, and is stored in that of `dims`."""
        stored = encode(content, dtype).reshape([self.sizes[d] for d in self.order(dims)])
        value = decode(stored).reshape(self.get_shape(dims))
        stored = stored.transpose([self.order(dims).index(d) for d in dims]).copy()
        return self.add("input", (), dims, value, dtype, stored)

    def index(self, dim):
        value = np.arange(self.sizes[dim]).reshape(self.get_shape(dim))
        return self.add("index", (), dim, value)

    def apply(self, op, *operands):
        """A number stands for a constant."""
        operands = [x if isinstance(x, Node) else self.add("constant", (), "", x) for x in operands]
        dims = self.order("".join(x.dims for x in operands))
        value = FUNCTIONS[op](*(x.value for x in operands))
        return self.add(op, operands, dims, value, "i1" if "cmpf" in op else None)

    def convert(self, x, dtype):
        if x.dtype in (dtype, "i1"):
            return x
        op = "arith.extf" if int(x.dtype[-2:]) < int(dtype[-2:]) else "arith.truncf"
        return self.add(op, (x,), self.order(x.dims), x.value, dtype)

    def reduce(self, op, x):
        whole = np.broadcast_to(x.value, self.get_shape(x.dims + self.axes))
        along = tuple(map(self.domain.index, self.axes))
        value = getattr(np, op)(whole, along, keepdims=True)
        return self.add(op, (x,), self.order(set(x.dims) - set(self.axes)), value)

    def dot(self, q, k):
        value = (q.value * k.value).sum(self.domain.index(self.side[0]), keepdims=True)
        return self.add("dot", (q, k), self.order(set(q.dims + k.dims) - set(self.side)), value)

    def get_live(self):
        """The nodes that the outputs need, and the first input, which spans the domain."""
        live = {self.nodes[0], *self.outputs}
        for node in reversed(self.nodes):
            live.update(node.operands if node in live else ())
        return [node for node in self.nodes if node in live]

    def get_inputs(self):
        return [node for node in self.get_live() if node.op == "input"]

    def get_output_dims(self, node):
        return self.order(self.rows + node.dims + self.axes * bool(set(node.dims) & set(self.axes)))


def spell_scalar(node, name, operands):
    """The op of a node that is a constant or elementwise."""
    if node.op == "constant":
        number = float(node.value.flat[0])
        text = BITS[node.dtype].get(str(number), f"{number:.17e}")
        return f"{name} = arith.constant {text} : {node.dtype}"
    source = node.operands[-1].dtype
    cast = f" to {node.dtype}" * (node.op in ("arith.extf", "arith.truncf"))
    return f"{name} = {node.op} {', '.join(operands)} : {source}{cast}"


def spell_index(node, name, op):
    return f"""{name}_at = {op}
        {name}_int = arith.index_cast {name}_at : index to i32
        {name} = arith.sitofp {name}_int : i32 to {node.dtype}"""


def spell_rows(graph, dynamic):
    """One row program. The dimensions in `dynamic` are open in its types."""

    def type_of(dims, dtype):
        return tensor(["?" if d in dynamic else graph.sizes[d] for d in dims], dtype)

    def number(dims):
        return f"[{', '.join(str(graph.domain.index(d)) for d in dims)}]"

    inputs, live = graph.get_inputs(), graph.get_live()
    names = {node: f"%x{n}" for n, node in enumerate(live)}
    spans = [graph.get_output_dims(y) for y in graph.outputs]
    ins = [type_of(x.dims, x.dtype) for x in inputs]
    outs = [type_of(dims, y.dtype) for dims, y in zip(spans, graph.outputs, strict=True)]
    lines = [f"func.func @f({', '.join(f'%t{n}: {t}' for n, t in enumerate(ins))})"]
    lines.append(f"-> ({', '.join(outs)}) {{")
    for d in dynamic:
        n = next(n for n, x in enumerate(inputs) if d in x.dims)
        lines.append(f"%at_{d} = arith.constant {inputs[n].dims.index(d)} : index")
        lines.append(f"%size_{d} = tensor.dim %t{n}, %at_{d} : {ins[n]}")
    for n, dims in enumerate(spans):
        extents = ", ".join(f"%size_{d}" for d in dims if d in dynamic)
        lines.append(f"%o{n} = tensor.empty({extents}) : {outs[n]}")
    maps = ", ".join(
        f"affine_map<({', '.join(graph.domain)}) -> ({', '.join(dims)})>"
        for dims in [x.dims for x in inputs] + spans
    )
    side = f"side {number(graph.side)}" if graph.side else ""
    results = ", ".join(f"%r{n}" for n in range(len(outs)))
    lines.append(f"{results} = softmax.rows axes {number(graph.axes)} {side} maps [{maps}]")
    lines.append(f" ins({', '.join(f'%t{n}' for n in range(len(ins)))} : {', '.join(ins)})")
    lines.append(f" outs({results.replace('r', 'o')} : {', '.join(outs)}) {{")
    lines.append(f"^bb0({', '.join(f'{names[x]}: {x.dtype}' for x in inputs)}):")
    for node in live:
        name, operands = names[node], [names[x] for x in node.operands]
        if node.op == "index":
            lines.append(spell_index(node, name, f"softmax.index {graph.domain.index(node.dims)}"))
        elif node.op == "dot":
            types = f"{', '.join(x.dtype for x in node.operands)} -> {node.dtype}"
            lines.append(f"{name} = softmax.dot {', '.join(operands)} : {types}")
        elif node.op in ("sum", "max"):
            lines.append(f"{name} = softmax.{node.op} {operands[0]} : {node.dtype}")
        elif node.op != "input":
            lines.append(spell_scalar(node, name, operands))
    types = ", ".join(y.dtype for y in graph.outputs)
    lines.append(f"softmax.yield {', '.join(names[y] for y in graph.outputs)} : {types}\n}}")
    return "\n".join([*lines, f"return {results} : {', '.join(outs)}\n}}"])


def spell_linalg(graph, dynamic):
    """A linalg.generic for each node, as frontends write it."""
    p = Products(dynamic, **graph.sizes)
    tensors = {x: p.argument(x.dims, x.dtype) for x in graph.get_inputs()}

    def spread(x, dims):
        return x if x.dims == dims else p.map("", x, dims=dims)

    def widen(x):
        return x if x.dtype == graph.compute else p.convert("extf", x, graph.compute)

    def is_term(x):
        """Whether it is a part of the product with the values, and so has no op of its own."""
        return (
            set(graph.axes + graph.side[1:]) <= set(x.dims) and graph.side and x.op == "arith.mulf"
        )

    for node in graph.get_live():
        if node.op == "index":
            body = spell_index(node, "%r", "linalg.index 0 : index")
            zeros = p.full("0.0", node.dims, node.dtype)
            tensors[node] = p.map(body, zeros)
        elif node.op == "dot":
            tensors[node] = p.product(*(widen(tensors[x]) for x in node.operands), node.dims)
        elif node.op in ("sum", "max"):
            (x,) = node.operands
            if is_term(x):
                tensors[node] = p.product(*map(tensors.get, x.operands), node.dims)
            else:
                whole = spread(tensors[x], graph.order(x.dims + graph.axes))
                op = "addf" if node.op == "sum" else "maximumf"
                tensors[node] = p.reduce(op, whole, graph.axes)
        elif node.op not in ("input", "constant") and not is_term(node):
            given = [x for x in node.operands if x.op != "constant"]
            letters, names, lines = iter("abc"), [], []
            for n, x in enumerate(node.operands):
                names.append(f"%{next(letters)}" if x in given else f"%constant{n}")
                lines += [] if x in given else [spell_scalar(x, names[-1], ())]
            body = "\n".join([*lines, spell_scalar(node, "%r", names)])
            inputs = [tensors[x] for x in given]
            tensors[node] = p.map(body, *inputs, dims=node.dims, dtype=node.dtype)
    return p.finish(*(spread(tensors[y], graph.get_output_dims(y)) for y in graph.outputs))
