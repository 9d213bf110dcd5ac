#!/usr/bin/env python3
"""Times the tensor-level passes on large modules. Needs no GPU."""

import re
import subprocess
from collections.abc import Callable

from binaries import find_tool
from spelled import Program

PASSES = ["raise", "decompose", "stabilize", "fuse-online", "schedule"]


def in_a_chain(count: int) -> str:
    program = Program(i=8, j=64)
    x = program.argument("ij")
    for _ in range(count):
        x = program.softmax(x, "j")
    return program.finish(x)


def side_by_side(count: int) -> str:
    program = Program(i=8, j=64)
    return program.finish(*(program.softmax(program.argument("ij"), "j") for _ in range(count)))


def in_functions(count: int) -> str:
    one = side_by_side(1)
    return "\n".join(one.replace("@main", f"@f{n}") for n in range(count))


def measure(source: str) -> float:
    """The seconds in our passes, without parsing and printing."""
    flags = [f"--softmax-{name}" for name in PASSES]
    command = [find_tool("softmax-opt"), *flags, "--mlir-timing", "--mlir-disable-threading"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    return sum(map(float, re.findall(r"([\d.]+) \( *[\d.]+%\) +\w+Pass\n", done.stderr)))


def main() -> None:
    makers: list[Callable[[int], str]] = [in_a_chain, side_by_side, in_functions]
    print("| Softmaxes | 1000 | 10000 |\n|---|---|---|")
    for make in makers:
        times = " | ".join(f"{measure(make(count)):.2f} s" for count in (1000, 10000))
        print(f"| {make.__name__.replace('_', ' ')} | {times} |", flush=True)


if __name__ == "__main__":
    main()
