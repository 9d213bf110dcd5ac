#!/usr/bin/env python3
"""Prints docs/ops.md, from the TableGen definitions. Takes the path of mlir-tblgen."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PARTS = {"Named ops": "NamedOps.td", "Row programs": "RowOps.td"}


def describe(tblgen: Path, file: str) -> Iterator[str]:
    """Each op's summary, syntax and description, without the tables that restate them."""
    includes = [f"-I{ROOT / 'include'}", f"-I{tblgen.resolve().parents[1] / 'include'}"]
    command = [str(tblgen), "-gen-op-doc", *includes, str(ROOT / "include/softmax/Dialect" / file)]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    for section in text.split("\n### ")[1:]:
        kept = re.split(r"\n(?:Traits:|Interfaces:|#### )", section)[0]
        yield "### " + re.sub(r" \(softmax::\w+\)|Syntax:\n\n", "", kept).strip()


def main() -> None:
    print("# Ops\n\nGenerated from TableGen by `tools/op_reference.py`.")
    for title, file in PARTS.items():
        print(f"\n## {title}\n")
        print("\n\n".join(describe(Path(sys.argv[1]), file)))


if __name__ == "__main__":
    main()
