"""The second oracle of a graph: plain IEEE arithmetic, op by op.

The reference lets every op round, so with a mask of -1e9 it accepts errors in the hundreds. Here
a result must be as good as the program gives by itself, wherever that is finite.
"""

import numpy as np
from graphs import FUNCTIONS, round_to

TRIALS = 3
# Of a unit in the last place.
EPSILON = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 2.0**-23, "f64": 2.0**-52}
# No op is allowed a larger rounding error. It covers f16's lowest number, which absorbs no logit.
# The rounding of a larger mask is the same as written, or is avoided.
MOST_ROUNDING = 1e-2


def evaluate(graph, precision, adjust):
    """Each output. `adjust` takes a node, its value and its operands' values."""
    values, along = {}, tuple(map(graph.domain.index, graph.axes))
    for node in graph.get_live():
        operands = [values[x] for x in node.operands]
        if node.op == "constant":
            value = round_to(node.value, graph.compute)
        elif not operands:
            value = node.value
        elif node.op in ("sum", "max"):
            shape = graph.get_shape(node.operands[0].dims + graph.axes)
            operands = [np.broadcast_to(operands[0], shape)]
            value = getattr(np, node.op)(operands[0], along, keepdims=True)
        elif node.op == "dot":
            operands = [operands[0] * operands[1]]
            value = operands[0].sum(graph.domain.index(graph.side[0]), keepdims=True)
        elif node.op in ("arith.extf", "arith.truncf"):
            value = operands[0]
        else:
            value = FUNCTIONS[node.op](*operands)
        value = value.astype(precision)
        values[node] = adjust(node, value, operands).astype(precision) if operands else value
    return [values[y] for y in graph.outputs]


def as_written(graph):
    def adjust(node, value, operands):
        return round_to(value, node.dtype) if node.op == "arith.truncf" else value

    return evaluate(graph, "f8" if graph.compute == "f64" else "f4", adjust)


def nearly_exact(graph, draw_signs):
    """With the errors that docs/numerics.md allows, each times one of `draw_signs(shape)`."""
    live, scale = graph.get_live(), 1e-8 if graph.compute == "f64" else 1
    along = tuple(map(graph.domain.index, graph.axes))
    tiny = 2.0 ** (-1022 if graph.compute == "f64" else -126)

    def is_meant(cast):
        (source,) = cast.operands
        readers = [x for x in live if source in x.operands and x.dtype != cast.dtype]
        return cast not in graph.outputs and (readers or source in graph.outputs)

    def get_error(node, value, operands):
        if node.op == "math.exp":
            gap = np.nan_to_num(operands[0].max(along, keepdims=True) - operands[0])
            return value * np.minimum((1e-6 + 2e-7 * gap) * scale, MOST_ROUNDING)
        if node.op == "sum":
            relative = 3e-6 * scale
            if set(node.dims) & set(graph.side):
                relative += EPSILON[graph.nodes[2].dtype]
            return abs(operands[0]).sum(along, keepdims=True) * relative
        if node.op == "dot":
            terms = abs(operands[0]).sum(graph.domain.index(graph.side[0]), keepdims=True)
            return terms * 4 * EPSILON[graph.compute]
        if node.op in ("max", "arith.select", "arith.extf") or node.dtype == "i1":
            return 0
        if node.op == "arith.truncf":
            return abs(value) * EPSILON[node.dtype] + 2.0**-24 * (node.dtype == "f16")
        return np.minimum(abs(value) * EPSILON[node.dtype], MOST_ROUNDING)

    def adjust(node, value, operands):
        if node.op == "arith.truncf" and is_meant(node):
            return round_to(value, node.dtype)
        error = get_error(node, value, operands)
        error = np.where(np.isfinite(error), error, 0) + abs(value) * (abs(value) < tiny)
        return np.where(np.isfinite(value), value + error * draw_signs(value.shape), value)

    return evaluate(graph, np.longdouble, adjust)


def count_agreeing(graph, results):
    """How many of the values are finite as written. Fails if one of those is worse in `results`."""
    with np.errstate(all="ignore"):
        exact = nearly_exact(graph, lambda shape: 0)
        trials = []
        for seed, sign in np.ndindex(TRIALS, 2):
            rng, signs = np.random.default_rng(seed), [1, -1][:: 1 - 2 * sign]
            trials.append(nearly_exact(graph, lambda shape, r=rng, s=signs: r.choice(s, shape)))
        count = 0
        outputs = zip(graph.outputs, results, as_written(graph), strict=True)
        for n, (y, found, written) in enumerate(outputs):
            found = found.reshape(graph.get_shape(graph.get_output_dims(y)))
            spread = np.fmax.reduce([abs(trial[n] - exact[n]) for trial in trials])
            floor = 2.0 ** (-1022 if y.dtype == "f64" else -24 if y.dtype == "f16" else -126)
            allowed = 4 * spread + abs(exact[n]) * 4 * EPSILON[y.dtype] + floor
            counts = np.broadcast_to(np.isfinite(written) & np.isfinite(allowed), found.shape)
            right = abs(found - written) <= allowed
            right |= abs(found - exact[n]) <= np.maximum(allowed, 4 * abs(written - exact[n]))
            for at in map(tuple, np.argwhere(counts & ~right)[:1].tolist()):
                plain, true = (np.broadcast_to(x, found.shape)[at] for x in (written, exact[n]))
                raise AssertionError(
                    f"result {n} at {at} is {found[at]}, but {plain} as written and {true} exactly"
                )
            count += counts.sum()
    return count
