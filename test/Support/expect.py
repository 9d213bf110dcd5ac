"""Holds the values of builder.py to expected ones, within the bounds of docs/numerics.md."""

import re

import numpy as np
from builder import evaluate
from harness import DEVICE

# Bits after the point, and the exponent of the smallest normal number.
HALF_FORMATS = {"f16": (10, -14), "bf16": (7, -126)}


# Each bound gives the absolute error that f32 may have at an exact value.
def exactly(exact):
    return np.zeros_like(exact)


def probability(exact):
    """No score is further below the maximum than -log(p)."""
    return exact * (4e-6 - 2e-7 * np.log(np.where(exact > 0, exact, 1)))


def log_domain(exact):
    return 4e-6 + 4e-7 * abs(exact)


def terms(magnitude, gap=0):
    """For a sum of terms of this total magnitude, with scores up to `gap` below the maximum."""
    return lambda exact: np.full_like(exact, magnitude * (4e-6 + 2e-7 * gap))


def assert_within(bound, found, expected, dtype, what=""):
    """`expected` has the shape of `found`, or is one number for all of it."""
    exact = np.asarray(expected, "f8")
    assert exact.shape in ((), found.shape), f"{what}: {found.shape} is not {exact.shape}"
    exact = np.broadcast_to(exact, found.shape)
    finite = np.where(np.isfinite(exact), exact, 0)
    allowed = bound(finite) * (1e-8 if dtype == "f64" else 1)
    if dtype in HALF_FORMATS:
        bits, lowest = HALF_FORMATS[dtype]
        exponent = np.floor(np.log2(np.maximum(abs(finite), 2.0**lowest)))
        allowed = allowed + (allowed > 0) * 2 ** (exponent - bits)
    flushed = (found == 0) & (abs(exact) < 2.0 ** (-1022 if dtype == "f64" else -126))
    near = np.isfinite(exact) & (abs(found - finite) <= allowed)
    right = near | flushed | (found == exact) | (np.isnan(found) & np.isnan(exact))
    if not right.all():
        at = tuple(np.argwhere(~right)[0].tolist())
        raise AssertionError(f"{what}: at {at}, expected {exact[at]}, but found {found[at]}")


def expect(bound, cases, *flags, **options):
    """Runs pairs of a value and its expected content, all in one function."""
    results = evaluate([value for value, _ in cases], *flags, **options)
    for (value, expected), found in zip(cases, results, strict=True):
        assert_within(bound, found, expected, value.dtype, value.lines[-1])
    return results


def count_launches(results):
    """From what `--explain` printed. The CPU has none."""
    return len(re.findall("^launch ", results.printed, re.MULTILINE))


def assert_no_intermediate(results, x):
    """The workspace has less than a byte for each element of `x`, so not even a mask fits."""
    size = int(re.search(r"^workspace: (\d+) bytes", results.printed, re.MULTILINE)[1])
    assert size < x.size, results.printed


def assert_fused(results, x):
    assert_no_intermediate(results, x)
    assert count_launches(results) == (DEVICE != "cpu"), results.printed
