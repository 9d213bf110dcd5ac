"""Random formulas around sums of exponentials, with their inputs."""

import numpy as np
from graphs import FUNCTIONS
from harness import LARGEST
from numpy import inf, nan

# What the logits are like:
# - mild: nothing overflows, so any formula will do, at any stage.
# - far: each row lies hundreds from 0, and only a stable formula survives.
# - steep: the same, and most of a row's probabilities underflow.
# - masked: mild, with stretches of -inf and a NaN.
# - hostile: the same, with +inf too, and in formulas whose meaning the passes may change there.
# - floored: mild, with stretches of -1e9 or of the lowest number, and operands of any size.
CLIMATES = (
    "mild",
    "mild",
    "mild",
    "far",
    "far",
    "steep",
    "masked",
    "hostile",
    "floored",
    "floored",
)
FACTORS = (0.125, 0.3, 0.5, 1.0, 1.7, 2.0, -0.5, -1.0)


class Family:
    """One sum of exponentials, and what follows from it, in a spelling drawn for each use."""

    def __init__(self, draw, score):
        self.draw, self.rng, g = draw, draw.rng, draw.graph
        odds = 0.8 if draw.climate == "floored" else 0.3
        self.shift = g.reduce("max", score) if draw.chance(odds) else None
        self.score = score - self.shift if self.shift else score
        self.term = self.score.then("math.exp")
        # In a steep row, a maximum that was written does not look past a later mask.
        self.is_plain = draw.chance(0.75) or (self.shift and draw.climate == "steep")
        if not self.is_plain and (draw.chance(0.5) or draw.climate == "steep"):
            self.term = g.apply("arith.select", draw.mask(), self.term, 0)
        elif not self.is_plain:
            self.term = self.term * draw.weight(zeros=draw.climate != "masked")
        self.total = g.reduce("sum", self.term)

    def probability(self):
        way = self.rng.randrange(4)
        if way == 0 and self.is_plain:
            return (self.score - self.total.then("math.log")).then("math.exp")
        if way == 1:
            return self.term * self.draw.graph.apply("arith.divf", 1, self.total)
        return self.term / self.total

    def log_probability(self):
        # Under a finite mask this one is -inf as written, which promises nothing.
        if self.draw.chance(0.5) and self.is_plain and self.draw.climate != "floored":
            return (self.term / self.total).then("math.log")
        return self.score - self.total.then("math.log")

    def logsumexp(self):
        log = self.total.then("math.log")
        return log + self.shift if self.shift else log

    def mean(self, x, rounded=lambda factor: factor):
        if self.draw.chance(0.5):
            return self.draw.graph.reduce("sum", rounded(self.probability()) * x)
        return self.draw.graph.reduce("sum", rounded(self.term) * x) / self.total


class Draw:
    def __init__(self, rng, graph, dtype, climate):
        self.rng, self.graph, self.dtype, self.climate = rng, graph, dtype, climate
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.whole = graph.order(graph.rows + graph.axes)
        # All logits of a formula have one mask, as those of a student and a teacher do.
        self.floor = max(rng.choice([-1e18 if dtype == "f64" else -1e9, -inf]), -LARGEST[dtype])
        self.stretch = sorted((rng.uniform(-0.3, 0.5), rng.uniform(0.3, 1.1)))

    def chance(self, odds):
        return self.rng.random() < odds

    def some(self, dims):
        return "".join(d for d in dims if self.chance(0.7))

    def span(self):
        g = self.graph
        return self.rng.choice([self.whole, self.whole, g.axes, self.some(self.whole)])

    def input(self, dims, content, dtype=None):
        dims = "".join(self.rng.sample(dims, len(dims))) if self.chance(0.08) else dims
        dtype = dtype or self.rng.choice([self.dtype, self.graph.compute])
        return self.graph.convert(self.graph.input(dims, content, dtype), self.graph.compute)

    def normal(self, dims, deviation=1.0):
        return self.numbers.normal(0, deviation, self.graph.get_shape(dims))

    def operand(self, dims=None):
        dims = self.span() if dims is None else dims
        return self.input(dims, self.normal(dims))

    def weight(self, dims=None, zeros=False):
        dims = self.span() if dims is None else dims
        content = self.numbers.uniform(0.4, 2, self.graph.get_shape(dims))
        return self.input(dims, content * (self.draw_kept(dims) if zeros else 1))

    def draw_kept(self, dims):
        """Most places, and the first, so that not all is hidden."""
        kept = self.normal(dims) > -0.8
        kept.flat[0] = True
        return kept

    def mask(self):
        g = self.graph
        if self.chance(0.6):
            dims = self.span()
            return self.input(dims, self.draw_kept(dims), "i1")
        reach = self.rng.randint(0, g.sizes[g.axes[-1]])
        limit = g.index(g.rows[-1]) + reach if g.rows else reach
        return g.apply("arith.cmpf ole,", g.index(g.axes[-1]), limit)

    def logits(self, dims=None):
        g, dims = self.graph, dims or self.whole
        x = self.normal(dims, 60 if self.climate == "steep" else 2)
        place = np.arange(g.sizes[g.axes[0]]).reshape(g.get_shape(g.axes[0])) / g.sizes[g.axes[0]]
        x += self.rng.choice([0, 0, 6, -6]) * place
        rows = g.order(set(dims) - set(g.axes))
        if self.climate in ("far", "steep"):
            x += self.normal(rows, 100 if self.dtype == "bf16" else 700)
        if self.climate in ("masked", "hostile"):
            start = self.numbers.uniform(-0.5, 1, g.get_shape(rows))
            x = np.where((place >= start) & (place < start + self.rng.random()), -inf, x)
            for special in [nan, inf][: 1 + (self.climate == "hostile")]:
                if np.prod(g.get_shape(rows)) > 3 and self.chance(0.6):
                    x.flat[self.rng.randrange(x.size)] = special
        if self.climate == "floored":
            x = np.where((place >= self.stretch[0]) & (place < self.stretch[1]), self.floor, x)
        return self.input(dims, x, self.dtype)

    def size(self, dtype):
        """A magnitude near either end of the type's range, or an ordinary one."""
        return self.rng.choice([LARGEST[dtype] / 8, 1e6 / LARGEST[dtype], 0.01, 1])

    def score(self, s):
        g, rng = self.graph, self.rng
        # A negative factor would make +inf of a mask.
        factors = FACTORS[:-2] if self.climate == "masked" else FACTORS
        steps = [
            lambda s: s * rng.choice(factors),
            lambda s: s / rng.choice(factors[2:]),
            lambda s: s * self.weight(self.some(g.rows)),
            lambda s: s / self.weight(self.some(g.rows)),
            lambda s: s + self.operand(),
            lambda s: s - self.operand(),
            lambda s: (s / 8).then("math.tanh") * 8,
            lambda s: s + g.index(g.axes[-1]) * (3 / g.sizes[g.axes[-1]]),
            lambda s: g.apply("arith.maximumf", s, self.operand()),
        ]
        for _ in range(rng.choice([0, 1, 1, 2])):
            s = rng.choice(steps)(s)
        return g.apply("arith.select", self.mask(), s, -inf) if self.chance(0.2) else s

    def result(self, x, family):
        """A formula that the manual promises to stabilize."""
        g, f = self.graph, family

        def total(term):
            return g.reduce("sum", term)

        def gradient():
            incoming = self.operand()
            return f.probability() * (incoming - f.mean(incoming))

        def variance():
            w = self.operand()
            deviation = w - f.mean(w)
            return f.mean(deviation * deviation)

        def divergence():
            other = Family(self, self.score(self.logits()))
            return total(f.probability() * (f.log_probability() - other.log_probability()))

        def softplus():
            return (x.then("math.exp") + 1).then("math.log")

        def sink():
            """Its logit lies near the maximum, from which the reference measures each gap."""
            top = np.nan_to_num(g.reduce("max", f.score).value.astype("f8"), posinf=0, neginf=0)
            logit = self.input(g.rows, top + self.normal(g.rows), g.compute)
            return f.term / (f.total + logit.then("math.exp"))

        def pair():
            return (x.then("math.exp") + self.logits().then("math.exp")).then("math.log")

        def residue():
            y = self.rng.choice([f.probability, f.log_probability, f.logsumexp])()
            return y - g.convert(g.convert(y, self.rng.choice(["f16", "bf16"])), g.compute)

        def log_ratio():
            first, second = (Family(self, s).log_probability() for s in (x, self.logits()))
            return first - second

        def scaled_sum():
            term = self.rng.choice([f.probability, f.log_probability, log_ratio, lambda: f.term])()
            is_late = term is f.term
            for _ in range(self.rng.randint(0, 2)):
                dims, size = self.span(), self.size(g.compute)
                weight = self.input(dims, abs(self.normal(dims)) * size, g.compute)
                term = term * self.rng.choice([size, weight, x])
            return total(term) / f.total if is_late else total(term)

        def large_mean():
            content = self.numbers.uniform(1, 7, g.get_shape(self.whole)) * self.size(g.compute)
            return f.mean(self.input(self.whole, content, g.compute))

        choices = [f.probability, f.probability, f.log_probability, f.logsumexp]
        choices += [lambda: f.mean(self.operand()), lambda: g.reduce("max", f.probability())]
        choices += [lambda: total(f.log_probability() * self.weight()), softplus, sink, pair]
        # The reference does not follow a probability that underflows through a later product.
        if self.climate != "steep":
            choices += [gradient, variance]
        # These take 0 * log(0) as 0, which is NaN as written.
        if self.climate == "hostile" or all(np.isfinite(n.value).all() for n in (x, f.score)):
            choices += [lambda: total(f.probability() * f.log_probability()), divergence]
        if self.climate in ("mild", "far"):
            choices += [residue]
        if self.climate == "floored":
            choices += [scaled_sum] * 8 + [
                large_mean,
                lambda: f.mean(x),
                lambda: total(log_ratio()),
            ] * 2
        return self.rng.choice(choices)()

    def mutate(self, pool):
        """Any op on values so far, if the result is well within range."""
        g, rng = self.graph, self.rng
        ops = [op for op in FUNCTIONS if "cmpf" not in op]
        ops += ["arith.mulf", "arith.divf", "arith.addf", "math.exp", "math.log", "max"] * 2
        for _ in range(20):
            op = rng.choice(ops + ["sum"] * 6)
            x = rng.choice(pool[-3:])
            y = rng.choice([*pool, rng.choice(FACTORS)])
            if op in ("sum", "max"):
                node = g.reduce(op, x)
            elif op == "arith.select":
                node = g.apply(op, self.mask(), x, rng.choice([y, 0]))
            else:
                node = g.apply(op, *(rng.sample([x, y], 2) if FUNCTIONS[op].nin == 2 else [x]))
            if is_in_range(node, 1e12) and np.isfinite(node.value).all() and node.value.any():
                return node
        return pool[-1]

    def emit(self, y):
        narrow = self.chance(0.6) and (self.dtype != "f16" or is_in_range(y, 6e4, 0))
        self.graph.outputs.append(self.graph.convert(y, self.dtype) if narrow else y)

    def row_formula(self):
        x = self.logits()
        family = Family(self, self.score(x))
        for _ in range(self.rng.choice([1, 1, 2, 3])):
            pool = [x, family.score, family.term, family.total, self.result(x, family)]
            for _ in range(self.rng.choice([0, 1, 3, 6]) if self.climate == "mild" else 0):
                pool.append(self.mutate(pool))
            self.emit(pool[-1])

    def contraction(self, rounds):
        """If it `rounds`, each factor of a value is rounded to the values' type."""
        g = self.graph
        depth, features = g.side
        batch = g.rows[:-1] if self.chance(0.7) else g.rows[:-2]
        size = self.size(self.dtype) if self.climate == "floored" else 1
        q, k, v = (
            g.input(dims, self.normal(dims, deviation), self.dtype)
            for dims, deviation in [
                (g.rows + depth, 1.4),
                (batch + g.axes + depth, g.sizes[depth] ** -0.5),
                (batch + g.axes + features, size),
            ]
        )
        s = g.dot(q, k)
        if self.climate != "mild":
            s = s + self.logits(self.rng.choice([self.whole, g.rows[-1] + g.axes]))
        family = Family(self, self.score(s))
        v = g.convert(v, g.compute)
        if rounds:
            p = g.convert(g.convert(family.probability(), self.dtype), g.compute)
            y = g.reduce("sum", p * v)
        else:
            y = family.mean(v)
        self.emit(y * self.weight(self.some(g.rows + features)) if self.chance(0.2) else y)
        if self.chance(0.3):
            self.emit(family.logsumexp())


def is_in_range(node, most=1e30, least=None):
    sizes = abs(node.value[np.isfinite(node.value) & (node.value != 0)])
    return ((sizes < most) & (sizes > (1 / most if least is None else least))).all()
