"""seeds.py FOLDER: writes a first corpus for each fuzz target, into FOLDER/TARGET."""

import math
import shutil
import sys
from pathlib import Path

npy, literal, tuning = (Path(sys.argv[1], name) for name in ("Npy", "Literal", "Tuning"))
for folder in (npy, literal, tuning):
    folder.mkdir(parents=True, exist_ok=True)
for n, code in enumerate(["<f2", ">f4", "<f8", "|b1", "|i1", "<i8", "|V2"]):
    shape = (2, 3, 1)[: n % 4]
    header = repr({"descr": code, "fortran_order": n % 2 == 1, "shape": shape}).encode() + b"\n"
    data = bytes(int(code[2]) * math.prod(shape))
    (npy / f"{n}.npy").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + data)
for n, text in enumerate(["[[1E3, -inf, +.5], [NaN, -2, 0,],]", "[true, 0]", "[[], []]", "7"]):
    (literal / str(n)).write_text(text)
shutil.copy(Path(__file__).parents[2] / "Transforms/Inputs/tuning.mlir", tuning)
