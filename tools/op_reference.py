#!/usr/bin/env python3
"""Prints docs/ops.md, from the TableGen definitions. Takes the path of mlir-tblgen."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PARTS = {
    "Softmax and its kin": "NamedOps.td",
    "Losses": "LossOps.td",
    "Output layers": "LinearOps.td",
    "Sampling": "SamplingOps.td",
    "Partial states": "StateOps.td",
    "Row programs": "RowOps.td",
    "Gradients": "GradientOps.td",
    "The host's ops": "ForeignOps.td",
}


def generate(tblgen: Path, kind: str, file: str) -> str:
    includes = [f"-I{ROOT / 'include'}", f"-I{tblgen.resolve().parents[1] / 'include'}"]
    command = [str(tblgen), kind, *includes, str(ROOT / "include/softmax" / file)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def describe(tblgen: Path, file: str) -> Iterator[str]:
    """Each op's summary and description, without the grammar and tables that restate them."""
    for section in generate(tblgen, "-gen-op-doc", f"Dialect/{file}").split("\n### ")[1:]:
        if section.startswith("`softmax.internal."):
            continue
        kept = re.split(r"\n(?:Traits:|Interfaces:|#### )", section)[0]
        yield "### " + re.sub(r"(?s) \(softmax::\w+\)|Syntax:\n\n```.*?```\n\n", "", kept).strip()


def main() -> None:
    print("# Ops\n\nGenerated from TableGen by `tools/op_reference.py`.")
    overview = generate(Path(sys.argv[1]), "-gen-dialect-doc", "Dialect/SoftmaxDialect.td")
    print("\n" + overview[overview.index("Named ops") :].split("[TOC]")[0].strip())
    for title, file in PARTS.items():
        print(f"\n## {title}\n")
        print("\n\n".join(describe(Path(sys.argv[1]), file)))


if __name__ == "__main__":
    main()
