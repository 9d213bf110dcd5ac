"""Runs a formula of test/Support/grammar.py in PyTorch, and exactly, with the contract's bound."""

import operator

import mpmath
import numpy as np
import torch
from grammar import apply, find_weights, lift, list_nodes, reduce

ROUNDING, EXPONENT, TERM, SUMMING = 1.2e-7, 2e-7, 1e-6, 2e-6
IN_TORCH = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "where": torch.where,
    "weight": lambda x: x.float(),
    "max": lambda x, y: torch.maximum(x, y) if torch.is_tensor(y) else x.clamp(min=y),
    "min": lambda x, y: torch.minimum(x, y) if torch.is_tensor(y) else x.clamp(max=y),
} | {name: getattr(torch, name) for name in ("exp", "exp2", "log", "log1p", "sqrt", "sigmoid")}


def place(x, own, dims):
    """An array or a tensor, ready to broadcast along `dims`."""
    order = [own.index(d) for d in dims if d in own]
    x = x.permute(order) if torch.is_tensor(x) else np.asarray(x).transpose(order)
    return x[(..., *(slice(None) if d in own else None for d in dims))]


def run_node(node, x, sizes):
    own = node.args[0].dims
    match node.op:
        case "sum" | "amax":
            return getattr(x[0], node.op)([own.index(d) for d in node.detail])
        case "softmax":
            return x[0].softmax(own.index(node.detail))
        case "pow":
            return x[0] ** node.detail
        case "spread":
            return place(x[0], own, node.dims)
        case "rename":
            return x[0]
        case "reshape":
            return x[0].reshape([sizes[d] for d in node.dims])
        case "roll":
            return torch.cat([x[0][:, -1:], x[0][:, :-1]], 1)
        case "contract":
            return place(x[0], own, "ij") @ x[1]
        case "cumsum":
            return x[0].cumsum(1)
        case "scatter":
            return torch.zeros_like(x[0]).index_add(1, x[1], x[0])
        case "gather":
            return x[0][:, x[1]]
    x = [
        each if arg.op == "constant" else place(each, arg.dims, node.dims)
        for arg, each in zip(node.args, x, strict=True)
    ]
    return IN_TORCH[node.op](*x)


def as_function(formula):
    """The function, and the nodes of its arguments."""
    nodes = list_nodes([formula.value])
    inputs = [node for node in nodes if node.op == "input"]

    def function(*tensors):
        values = dict(zip(inputs, tensors, strict=True))
        for node in nodes:
            if node.op == "constant":
                values[node] = node.detail
            elif node.op != "input":
                values[node] = run_node(node, [values[arg] for arg in node.args], formula.sizes)
        return values[formula.value]

    return function, inputs


def each(function, *arrays):
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def scale(x, y):
    return each(lambda a, b: abs(a * b) if a and b else mpmath.mpf(0), x, y)


def round_exponent(value):
    """Rule 4 of the guarantee."""
    return scale(value, each(lambda x: EXPONENT * mpmath.log(abs(x)) if x else 0, value))


FUNCTIONS = {
    "exp": mpmath.exp,
    "exp2": lambda x: 2**x,
    "log": mpmath.log,
    "log1p": mpmath.log1p,
    "sqrt": mpmath.sqrt,
}


class Exact:
    """For each node its values, and their bounds to first order."""

    def __init__(self, sizes):
        self.sizes, self.known = sizes, {}

    def get(self, node, dims=None):
        if node not in self.known:
            shape = [self.sizes[d] for d in node.dims]
            self.known[node] = [np.broadcast_to(x, shape) for x in self.compute(node)]
        return [place(x, node.dims, node.dims if dims is None else dims) for x in self.known[node]]

    def add_up(self, value, bound, axes):
        return value.sum(axes), (bound + abs(value) * SUMMING).sum(axes)

    def compute(self, node):
        if node.op in ("input", "constant"):
            return each(mpmath.mpf, np.asarray(node.detail, float)), mpmath.mpf(0)
        a = node.args[0]
        match node.op:
            case "sum":
                return self.add_up(*self.get(a), tuple(a.dims.index(d) for d in node.detail))
            case "amax":
                axes, (x, dx) = tuple(a.dims.index(d) for d in node.detail), self.get(a)
                return x.max(axes), (x + dx).max(axes) - x.max(axes)
            case "softmax":
                e = apply("exp", a - reduce("amax", a, node.detail))
                return self.get(e / reduce("sum", e, node.detail), node.dims)
            case "sigmoid":
                return self.get(lift(1) / (apply("exp", -a) + 1))
            case "contract":
                terms = a * node.args[1]
                return self.get(reduce("sum", terms, set(terms.dims) - set(node.dims)), node.dims)
            case "rename" | "reshape":
                return [x.reshape([self.sizes[d] for d in node.dims]) for x in self.get(a)]
            case "roll":
                return [np.roll(x, node.detail, 1) for x in self.get(a)]
            case "cumsum" | "cumsum_back" | "scatter" | "gather":
                weights = find_weights(node, self.sizes["j"])
                return self.add_up(*(np.where(weights, x[:, None], 0) for x in self.get(a)), 2)
        return self.compute_elements(node, *(self.get(arg, node.dims) for arg in node.args))

    def compute_elements(self, node, first, second=(None, None), third=(None, None)):
        (x, dx), (y, dy) = first, second
        match node.op:
            case "spread" | "weight":
                return x, dx
            case "neg":
                return -x, dx
            case "where":
                doubt = np.where(dx != 0, mpmath.inf, 0)
                return np.where(x != 0, y, third[0]), np.where(x != 0, dy, third[1]) + doubt
            case "greater" | "equal":
                is_open = (abs(x - y) < dx + dy) & (x != y)
                holds = x > y if node.op == "greater" else x == y
                return each(mpmath.mpf, holds * 1), np.where(is_open, mpmath.inf, 0)
            case "max" | "min":
                choose = np.maximum if node.op == "max" else np.minimum
                value = choose(x, y)
                ends = (abs(choose(x + s * dx, y + s * dy) - value) for s in (1, -1))
                return value, np.maximum(*ends)
            case "add" | "sub":
                value, bound = x + y if node.op == "add" else x - y, dx + dy
            case "mul":
                value = x * y
                bound = scale(x, dy) + scale(y, dx) + scale(dx, dy) + round_exponent(value)
            case "div":
                value = x / y
                bound = (dx + scale(value, dy)) / abs(y) + round_exponent(value)
            case _:
                function = FUNCTIONS.get(node.op, lambda base: base**node.detail)
                value = each(function, x)
                ends = (each(lambda a, b: abs(function(a) - b), x + s * dx, value) for s in (1, -1))
                bound = np.maximum(*ends) + abs(value) * TERM
                bound = bound if node.op.startswith("log") else bound + round_exponent(value)
        bound = each(lambda b: mpmath.inf if mpmath.isnan(b) else b, bound + abs(value) * ROUNDING)
        return value, np.where(abs(value) == mpmath.inf, 0, bound)


def judge(exact, node, found):
    """The worst error as a multiple of its bound, and the share of bounds that are tight."""
    largest, least = np.finfo("f4").max.item(), 2.0**-126
    errors, tight = [], []
    for got, value, bound in zip(
        found.flatten().tolist(), *map(np.ravel, exact.get(node)), strict=True
    ):
        if bound == mpmath.inf or (abs(got) == np.inf and value * np.sign(got) + bound > largest):
            errors.append(0)
        else:
            errors.append(float(abs(got - value) / (bound + least)) if got == got else np.inf)
        tight.append(bound <= 0.01 * abs(value) + least)
    return max(errors), np.mean(tight)
