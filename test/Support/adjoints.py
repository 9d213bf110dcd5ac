"""Reverse mode over a graph, in NumPy's long double."""

import numpy as np


def choose(is_first, is_second):
    """Equal operands share the gradient."""
    return [(is_first + 1 - is_second * 1) / 2, (is_second + 1 - is_first * 1) / 2]


# From the result and the operands, the derivative for each operand.
PARTIALS = {
    "arith.addf": lambda y, a, b: [1, 1],
    "arith.subf": lambda y, a, b: [1, -1],
    "arith.mulf": lambda y, a, b: [b, a],
    "arith.divf": lambda y, a, b: [1 / b, -y / b],
    "arith.negf": lambda y, a: [-1],
    "arith.extf": lambda y, a: [1],
    "arith.truncf": lambda y, a: [1],
    "arith.maximumf": lambda y, a, b: choose(a > b, b > a),
    "arith.minimumf": lambda y, a, b: choose(a < b, b < a),
    "arith.select": lambda y, c, a, b: [0, c, 1 - c],
    "arith.cmpf ole,": lambda y, a, b: [0, 0],
    "math.absf": lambda y, a: [np.sign(a)],
    "math.exp": lambda y, a: [y],
    "math.exp2": lambda y, a: [y * np.log(np.longdouble(2))],
    "math.expm1": lambda y, a: [np.exp(a)],
    "math.log": lambda y, a: [1 / a],
    "math.log1p": lambda y, a: [1 / (1 + a)],
    "math.sqrt": lambda y, a: [0.5 / y],
    "math.tanh": lambda y, a: [1 - y * y],
    "dot": lambda y, a, b: [b, a],
    "sum": lambda y, a: [1],
}


def find_gradients(graph, cotangents):
    """For each node: its gradient, and the sum of the magnitudes of that one's terms."""
    found = {}

    def add(node, pair, dims):
        along = tuple(n for n, d in enumerate(graph.domain) if d not in node.dims)
        sums = [np.broadcast_to(x, graph.get_shape(dims)).sum(along, keepdims=True) for x in pair]
        found[node] = np.add(found.get(node, 0), sums)

    for y, dy in zip(graph.outputs, cotangents, strict=True):
        add(y, (dy, abs(dy)), graph.get_output_dims(y))
    for node in reversed(graph.get_live()):
        if not node.operands:
            continue
        values = [x.value for x in node.operands]
        dims = "".join(x.dims for x in node.operands) + graph.axes * (node.op in ("sum", "max"))
        if node.op == "max":
            is_top = np.broadcast_to(values[0] == node.value, graph.get_shape(dims))
            partials = [
                is_top / is_top.sum(tuple(map(graph.domain.index, graph.axes)), keepdims=True)
            ]
        else:
            partials = PARTIALS[node.op](node.value, *values)
        adjoint, size = found[node]
        for x, partial in zip(node.operands, partials, strict=True):
            # The derivative of tanh is a difference.
            most = 1 if node.op == "math.tanh" else abs(partial)
            counts = (size != 0) & (most != 0)
            add(
                x,
                [np.where(counts, each, 0) for each in (adjoint * partial, size * most)],
                dims,
            )
    return found
