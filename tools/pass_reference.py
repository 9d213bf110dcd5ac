#!/usr/bin/env python3
"""Prints docs/passes.md, from the TableGen definitions. Takes the path of mlir-tblgen."""

import re
import sys
from pathlib import Path

from op_reference import generate

PARTS = {"Rewrites": "Transforms/Passes.td", "Lowerings": "Conversion/Passes.td"}


def main() -> None:
    print("# Passes\n\nGenerated from TableGen by `tools/pass_reference.py`.")
    print("[The MLIR guide](mlir.md#the-passes-one-by-one) shows them at work.")
    for title, file in PARTS.items():
        print(f"\n## {title}")
        for section in generate(Path(sys.argv[1]), "-gen-pass-doc", file).split("\n### `-")[1:]:
            if "internal" not in section.partition("\n")[0]:
                section = re.sub(
                    r"(?m)^-internal-.*\n", "", section.replace("#### Options\n\n", "")
                )
                print("\n### `--" + re.sub(r"(?m)^-([\w-]+) +: ", r"\1: ", section).strip())


if __name__ == "__main__":
    main()
