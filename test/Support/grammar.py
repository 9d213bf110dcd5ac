"""Draws formulas from all that docs/numerics.md guarantees, and writes out their gradients.

A tensor names its dimensions by letters, and an op broadcasts by name. `k` is as long as `j`.
"""

import math
import random
from dataclasses import dataclass

import numpy as np

# Ops that move or add up elements along `j`, and for each the one that its gradient takes.
TRANSPOSES = {"cumsum": "cumsum_back", "scatter": "gather", "gather": "scatter"}


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    args: tuple
    dims: str
    detail: object = None

    def __add__(self, other):
        return apply("add", self, other)

    def __sub__(self, other):
        return apply("sub", self, other)

    def __mul__(self, other):
        return apply("mul", self, other)

    def __truediv__(self, other):
        return apply("div", self, other)

    def __neg__(self):
        return apply("neg", self)


def lift(x):
    return x if isinstance(x, Node) else Node("constant", (), "", float(np.float32(x)))


def apply(op, *args, detail=None):
    args = tuple(map(lift, args))
    widest = max((x.dims for x in args), key=len)
    dims = "".join(dict.fromkeys(widest + "".join(x.dims for x in args)))
    return Node(op, args, dims, detail)


def reduce(op, x, axes):
    axes = "".join(d for d in x.dims if d in axes)
    return Node(op, (x,), "".join(d for d in x.dims if d not in axes), axes) if axes else x


def spread(x, dims):
    """A broadcast, or a transpose."""
    return x if x.dims == dims else Node("spread", (x,), dims)


def list_nodes(results):
    """Each after its arguments."""
    seen = {}

    def visit(node):
        if node not in seen:
            for arg in node.args:
                visit(arg)
            seen[node] = None

    for result in results:
        visit(result)
    return list(seen)


def pull_back(y, g, as_jax):
    """The gradients of the arguments of `y`, as PyTorch writes them, or JAX."""
    a, b, *_ = *y.args, None, None
    match y.op:
        case "add":
            return g, g
        case "sub":
            return g, -g
        case "mul":
            return g * b, g * a
        case "div" if as_jax:
            return g / b, -(g * (lift(1) / (b * b)) * a)
        case "sqrt" if as_jax:
            return (g * (lift(0.5) / y),)
        case "div":
            return g / b, -g * (y / b)
        case "neg":
            return (-g,)
        case "exp":
            return (g * y,)
        case "exp2":
            return (g * y * math.log(2),)
        case "log":
            return (g / a,)
        case "log1p":
            return (g / (a + 1),)
        case "sqrt":
            return (g / (y * 2),)
        case "pow":
            return (g * (apply("pow", a, detail=y.detail - 1) * y.detail),)
        case "sigmoid":
            return (g * (y * (lift(1) - y)),)
        case "softmax":
            return (g * y - y * reduce("sum", g * y, y.detail),)
        case "max" | "min":
            first = apply("greater", *((a, b) if y.op == "max" else (b, a)))
            return apply("where", first, g, 0), apply("where", first, 0, g)
        case "where":
            return None, apply("where", a, g, 0), apply("where", a, 0, g)
        case "sum" | "spread":
            return (g,)
        case "amax":
            is_top = apply("weight", apply("equal", a, y))
            return (g / reduce("sum", is_top, y.detail) * is_top,)
        case "contract":
            return Node("contract", (g, b), a.dims), Node("contract", (a, g), b.dims)
        case "rename" | "reshape":
            return (Node(y.op, (g,), a.dims),)
        case "roll":
            return (Node("roll", (g,), a.dims, -y.detail),)
        case "cumsum" | "scatter" | "gather":
            return Node(TRANSPOSES[y.op], (g, *y.args[1:]), a.dims), *[None] * len(y.args[1:])
    return [None] * len(y.args)


def differentiate(result, cotangent, inputs, as_jax=False):
    gradients = {result: cotangent}
    for node in reversed(list_nodes([result])):
        if node not in gradients:
            continue
        for arg, part in zip(node.args, pull_back(node, gradients[node], as_jax), strict=True):
            if part and arg.op != "constant":
                own = reduce("sum", part, set(part.dims) - set(arg.dims))
                own = spread(own, arg.dims)
                gradients[arg] = gradients[arg] + own if arg in gradients else own
    return [gradients[x] for x in inputs]


class Formula:
    """`results` are the value, and with `has_gradient` those for `variables`."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        rows, columns = self.rng.choice([(2, 3), (3, 5), (4, 4), (5, 8), (2, 37)])
        self.sizes = {"i": rows, "j": columns, "k": columns}
        self.logits, self.solids = [], []
        keep = self.numbers.random((rows, columns)) < 0.6
        keep[np.arange(columns) % rows, np.arange(columns)] = True
        self.keep = Node("input", (), "ij", keep)
        self.segments = Node("input", (), "j", self.numbers.integers(0, columns, columns))
        self.value = self.draw_result(self.rng.randint(1, 4))
        self.has_gradient = self.rng.random() < 0.5
        self.variables = [x for x in list_nodes([self.value]) if x in self.logits]
        self.cotangent = self.draw_input(self.value.dims, self.numbers.normal)
        self.gradients = differentiate(self.value, self.cotangent, self.variables)
        spelled = differentiate(self.value, self.cotangent, self.variables, as_jax=seed % 2)
        self.results = [self.value, *spelled * self.has_gradient]

    def draw_input(self, dims, draw):
        return Node("input", (), dims, np.asarray(draw(size=[self.sizes[d] for d in dims]), "f4"))

    def draw_scores(self, dims):
        """Up to 1e4, close together or far apart."""
        center, scale = self.rng.choice([0, 0, 100, 5e3]), self.rng.choice([1, 3, 60, 300, 5e3])

        def draw(size):
            centers = self.numbers.uniform(-center, center, [size[0]] + [1] * (len(size) - 1))
            return centers + self.numbers.uniform(-scale, scale, size)

        self.logits.append(self.draw_input(dims, draw))
        return self.logits[-1]

    def choose(self, depth, leaves, *others):
        return self.rng.choice(leaves if depth <= 0 else others)()

    def draw_axes(self):
        return self.rng.choice(["j", "j", "j", "i", "ij"])

    def draw_logit(self, depth):
        def leaf():
            known = [x for x in self.logits if x.dims == "ij"]
            reuses = known and self.rng.random() < len(known) / 3
            return self.rng.choice(known) if reuses else self.draw_scores("ij")

        def shift():
            x = self.draw_logit(depth - 1)
            return x - reduce("amax", x, self.draw_axes())

        return self.choose(
            depth,
            [leaf],
            leaf,
            leaf,
            shift,
            lambda: self.draw_logit(depth - 1) * self.rng.choice([0.5, -1, 0.3, 2]),
            lambda: self.draw_logit(depth - 1) - leaf(),
            lambda: apply("log", self.draw_solid(depth - 1)),
            lambda: apply("log1p", self.draw_solid(depth - 1)),
        )

    def draw_weights(self):
        return self.draw_input(self.rng.choice(["ij", "i", "j"]), self.numbers.lognormal)

    def draw_masked(self, depth):
        """It may be 0, but not in a whole row or column."""
        return self.choose(
            1,
            [],
            lambda: self.draw_solid(depth),
            lambda: self.draw_solid(depth),
            lambda: apply("exp", apply("where", self.keep, self.draw_logit(depth - 1), -math.inf)),
            lambda: self.draw_solid(depth - 1) * apply("weight", self.keep),
            lambda: apply("where", self.keep, self.draw_solid(depth - 1), 0),
        )

    def draw_reduced(self, depth):
        op = self.rng.choice(["sum", "sum", "sum", "amax"])
        return reduce(op, self.draw_masked(depth), self.draw_axes())

    def draw_solid(self, depth):
        """It is above 0, and spans `i` and `j`."""
        if self.solids and self.rng.random() < 0.15:
            return self.rng.choice(self.solids)
        rng = self.rng

        def one():
            return self.draw_solid(depth - 1)

        def other():
            return self.draw_reduced(depth - 1) if rng.random() < 0.4 else one()

        def normalize():
            x = one()
            return x / reduce("sum", x, self.draw_axes())

        def multiply_matrices():
            right = apply("exp", self.draw_scores("jk"))
            return Node(
                "rename", (Node("contract", (self.draw_masked(depth - 1), right), "ik"),), "ij"
            )

        def share_segments():
            x = spread(one(), "ij")
            totals = Node("scatter", (x, self.segments), "ij")
            return x / Node("gather", (totals, self.segments), "ij")

        def small():
            return rng.choice([1, 1, 0.5, 1e-6, 1e-13, 1e-30])

        def exponentiate():
            return apply(rng.choice(["exp"] * 4 + ["exp2"]), self.draw_logit(depth - 1))

        def normalize_logits():
            return apply("softmax", self.draw_logit(depth - 1), detail=rng.choice("jji"))

        def squash():
            return apply("sigmoid", self.draw_logit(depth - 1))

        leaves = [exponentiate] * 3 + [normalize_logits, squash]
        made = self.choose(
            depth,
            leaves,
            *leaves,
            normalize,
            normalize,
            multiply_matrices,
            share_segments,
            lambda: one() * other(),
            lambda: one() / other(),
            lambda: one() + (self.draw_masked(depth - 1) if rng.random() < 0.5 else other()),
            lambda: self.draw_masked(depth - 1) + small(),
            lambda: one() * self.draw_weights(),
            lambda: apply("sqrt", one()),
            lambda: apply("pow", one(), detail=rng.choice([2, 3, -1, 0.25, 1.5, -0.5])),
            lambda: apply(rng.choice(["max", "min"]), one(), apply("exp", self.draw_scores("ij"))),
            lambda: apply(rng.choice(["max", "max", "min"]), one(), small() * 0.7),
            lambda: apply("where", self.keep, one(), other()),
            lambda: spread(one(), "ji"),
            lambda: Node("reshape", (spread(one(), "ij"),), "ji"),
            lambda: Node("roll", (spread(one(), "ij"),), "ij", 1),
            lambda: Node("cumsum", (spread(one(), "ij"),), "ij"),
        )
        self.solids.append(made)
        return made

    def draw_result(self, depth):
        def share():
            x = self.draw_masked(depth)
            total = reduce("sum", x, self.draw_axes())
            return x / (total + 1e-6 if self.rng.random() < 0.2 else total)

        def diverge():
            p = self.draw_solid(depth - 1)
            p = p / reduce("sum", p, "j")
            return reduce("sum", p * apply("log", p / self.draw_solid(depth - 1)), "j")

        def average():
            x = self.draw_masked(depth)
            values = self.draw_input("ij", self.numbers.normal)
            return reduce("sum", x * values, "j") / reduce("sum", x, "j")

        def mix():
            weights = self.draw_input("jk", self.numbers.lognormal)
            return apply("log", Node("contract", (self.draw_masked(depth), weights), "ik"))

        return self.choose(
            1,
            [],
            mix,
            share,
            share,
            diverge,
            average,
            lambda: apply("log", self.draw_solid(depth)),
            lambda: apply("log", self.draw_solid(depth)),
            lambda: apply("log", self.draw_reduced(depth)),
            lambda: apply("log1p", self.draw_masked(depth)),
            lambda: self.draw_solid(depth),
        )


def find_weights(node, columns):
    """For an op of `TRANSPOSES`, which `k` go into each `j`."""
    j, k = np.indices((columns, columns))
    if node.op.startswith("cumsum"):
        return k <= j if node.op == "cumsum" else k >= j
    segments = node.args[1].detail
    return segments[k] == j if node.op == "scatter" else segments[j] == k


def describe(results):
    """A line for each node."""
    numbers = {node: n for n, node in enumerate(list_nodes(results))}
    return "\n".join(
        f"  t{n}[{x.dims}] = {x.op} {' '.join(f't{numbers[arg]}' for arg in x.args)}"
        f" {'' if x.op == 'input' or x.detail is None else x.detail}"
        for x, n in numbers.items()
    )
