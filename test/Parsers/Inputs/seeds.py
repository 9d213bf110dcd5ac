"""seeds.py FOLDER: writes a first corpus for each fuzz target, into FOLDER/TARGET."""

import shutil
import sys
from pathlib import Path

import numpy as np

npy, literal, tuning = (Path(sys.argv[1], name) for name in ("Npy", "Literal", "Tuning"))
for folder in (npy, literal, tuning):
    folder.mkdir(parents=True, exist_ok=True)
for n, code in enumerate(["<f2", ">f4", "<f8", "?", "i1", "<i8", "V2"]):
    np.save(npy / f"{n}.npy", np.zeros((2, 3, 1)[: n % 4], code, "CF"[n % 2]))
for n, text in enumerate(["[[1E3, -inf, +.5], [NaN, -2, 0,],]", "[true, 0]", "[[], []]", "7"]):
    (literal / str(n)).write_text(text)
shutil.copy(Path(__file__).parents[2] / "Transforms/Inputs/tuning.mlir", tuning)
