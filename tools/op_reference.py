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
    "Attention": "AttentionOps.td",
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
        yield "### " + re.sub(r"(?s) \(softmax::\w+\)|Syntax:\n\n```.*?```\n+", "", kept).strip()


def main() -> None:
    tblgen = Path(sys.argv[1])
    print("# Ops\n\nGenerated from TableGen by `tools/op_reference.py`.")
    print("[The MLIR guide](mlir.md) shows how to run these ops.")
    overview = generate(tblgen, "-gen-dialect-doc", "Dialect/SoftmaxDialect.td")
    print("\n" + overview[overview.index("Named ops") :].split("[TOC]")[0].strip())
    printed: set[str] = set()
    for title, file in PARTS.items():
        # A file also describes the ops of the files that it includes.
        ops = set(describe(tblgen, file)) - printed
        printed |= ops
        print(f"\n## {title}\n")
        print("\n\n".join(sorted(ops, key=lambda text: text.split("`")[1])))
    if missing := set(describe(tblgen, "SoftmaxOps.td")) - printed:
        sys.exit(f"error: PARTS lacks the file of {min(missing).split('`')[1]}")


if __name__ == "__main__":
    main()
