"""Inputs that the tests of several ops share."""

import numpy as np
from builder import given
from harness import LARGEST, peaked
from numpy import inf, nan

# Between them these take every kind of schedule that the tuning table picks along the last axis.
SHAPES = [(5, 1), (70, 3), (37, 16), (9, 197), (3, 1024), (3, 1501), (2, 50257)]
LONG = (2, 300001)


def logits(shape, dtype="f32", axis=-1, seed=0, dynamic=()):
    return given(peaked(shape, np.ravel(axis)[0], seed), dtype, dynamic)


def uniform(shape, low, high, dtype="f32", dynamic=()):
    return given(np.random.default_rng([1, *shape]).uniform(low, high, shape), dtype, dynamic)


def labels(shape, axis=-1, dtype="i64", ignored=None, dynamic=()):
    """For logits of `shape`. The first and the last class occur, and `ignored` in every third."""
    rows = np.delete(shape, axis)
    chosen = np.random.default_rng([2, *shape]).integers(0, shape[axis], rows)
    chosen.flat[0], chosen.flat[-1] = shape[axis] - 1, 0
    if ignored is not None:
        chosen.flat[1::3] = ignored
    return given(chosen, dtype, dynamic)


def get_special_rows(dtype):
    m = LARGEST[dtype]
    return [[-inf, 0, 0], [-inf] * 3, [1, inf, 2], [inf, 2, nan], [-m] * 3, [m] * 3, [m, -m, 0]]


def get_places(width):
    return [0, width // 2, width - 1]


def spread(rows, width, fill=-inf):
    """Rows of three, padded so that the three meet in a late merge. One of NaN stays so."""
    wide = np.full((len(rows), width), float(fill))
    wide[:, get_places(width)] = rows
    wide[np.isnan(rows).all(-1)] = nan
    return wide


def rising(width):
    """Rows whose maximum moves at every step: barely, slowly and steeply. The last one falls."""
    ramp = np.linspace(0, 1, width)
    return np.stack([0.03 * ramp, 30 * ramp, 0.5 * width * (ramp - 1), -30 * ramp])
