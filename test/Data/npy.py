# RUN: %python %s

# Files as NumPy writes them come back from an identity function as NumPy reads them.

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import run_tests, tensor

VALUES = np.arange(24).reshape(2, 3, 4) / 4


def to_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def feed(content, shape, dtype):
    """The bytes of the output file, or the error message."""
    t = tensor(shape, dtype)
    source = f"func.func @same(%x: {t}) -> {t} {{ return %x : {t} }}"
    with tempfile.TemporaryDirectory() as name:
        x, y = Path(name) / "é x.npy", Path(name) / "y.npy"
        x.write_bytes(content)
        command = ["softmax-run", "-", "--device=cpu", f"--input={x}", f"--output={y}"]
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        assert done.returncode == (0 if y.exists() else 1), done.stderr
        return y.read_bytes() if y.exists() else done.stderr


def test_versions_orders_and_types():
    types = {"f16": "f2", "f32": "f4", "f64": "f8", "i1": "?", "i8": "i1", "i32": "i4", "i64": "i8"}
    for dtype, code in types.items():
        plain = VALUES.astype(code)
        swapped = plain.astype(plain.dtype.newbyteorder(">"))
        forms = [to_bytes(plain, (v, 0)) for v in (1, 2, 3)]
        forms += [
            to_bytes(each) for each in (np.asfortranarray(plain), swapped, swapped.T.copy().T)
        ]
        for content in forms:
            found = np.load(io.BytesIO(feed(content, "???", dtype)))
            assert found.dtype == plain.dtype and np.array_equal(found, plain)


def test_odd_shapes():
    for shape in [(), (1,), (0,), (3, 0, 2)]:
        array = np.full(shape, 2.5, "f4")
        assert np.array_equal(np.load(io.BytesIO(feed(to_bytes(array), shape, "f32"))), array)


def test_bf16():
    opaque = to_bytes(np.array([0x3F80, 0xC000], "<u2").view("V2"))
    for content in (opaque, opaque.replace(b"|V2", b"<V2")):
        written = feed(content, (2,), "bf16")
        assert b"'descr': '<V2'" in written and written.endswith(b"\x80\x3f\x00\xc0")


def test_float64_is_converted():
    wide = np.asfortranarray(VALUES / 3)
    for dtype, code in [("f32", "f4"), ("f16", "f2")]:
        found = np.load(io.BytesIO(feed(to_bytes(wide), "???", dtype)))
        assert found.dtype == code and np.array_equal(found, wide.astype(code))
    assert "expected elements of type i64, but found f64" in feed(to_bytes(wide), "???", "i64")


def test_errors():
    good = to_bytes(VALUES.astype("f4"))
    huge = good.replace(b"(2, 3, 4), }" + b" " * 12, b"(2, 3, 4000000000000), }")
    for content, message in [
        (good[:-1], "cut off: expected 96 bytes of data for shape 2x3x4, but found 95"),
        (good[:40], "cut off: expected a header of at least 128 bytes, but found 40"),
        (good[:3], "cut off: expected a header of at least 10 bytes, but found 3"),
        (b"", "cut off"),
        (good + b"x", "too long: expected 96 bytes"),
        (huge, "cut off: expected 96000000000000 bytes"),
        (b"1,2,3\n4,5,6\n", "expected a .npy file"),
        (b"PK\x03\x04" + good, "found a .npz archive"),
        (good[:6] + b"\x04" + good[7:], "expected .npy version 1.0, 2.0 or 3.0, but found 4.0"),
        (good.replace(b"(2,", b"(-2"), "expected a header with"),
        (to_bytes(np.zeros((2, 3, 4), "f4, f4")), "expected a header with a plain descr"),
        (to_bytes(VALUES.astype("i4")), "expected elements of type f32, but found i32 ('<i4')"),
        (to_bytes(VALUES.astype("c8")), "expected elements of type f32, but found '<c8'"),
        (to_bytes(np.zeros((2, 4, 4), "f4")), "expected shape ?x3x?, but found 2x4x4"),
        (to_bytes(np.zeros(3, "f4")), "expected shape ?x3x?, but found 3"),
    ]:
        error = feed(content, "?3?", "f32")
        assert "argument 0 of @same" in error and message in error, (message, error)


run_tests(globals())
