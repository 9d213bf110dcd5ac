"""The time to compile one softmax, and that of the tensor-level passes on large modules."""

import re
import time
from collections.abc import Callable
from functools import partial

from binaries import find_tool
from compiler import run, softmax_source
from jobs import Job, Jobs, alone
from results import Row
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


def time_passes(source: str) -> float:
    """The microseconds in our passes, without parsing and printing."""
    flags = [f"--softmax-{name}" for name in PASSES]
    command = [find_tool("softmax-opt"), *flags, "--mlir-timing", "--mlir-disable-threading"]
    with alone():
        timings = run(command, source).stderr
    return 1e6 * sum(map(float, re.findall(r"([\d.]+) \( *[\d.]+%\) +\w+Pass\n", timings)))


def measure_passes(name: str, make: Callable[[int], str]) -> list[Row]:
    return [
        Row("passes", name, variant=str(count), times={"ours": time_passes(make(count))})
        for count in (1000, 10000)
    ]


def measure_ptx(shape: str) -> list[Row]:
    """The whole run of the tool, by the clock."""
    command = [find_tool("softmax-compile"), "-", "--emit=ptx", "-o=-"]
    with alone():
        start = time.perf_counter()
        run(command, softmax_source(shape.split("x"), "bf16", 1))
        return [Row("to ptx", shape, times={"ours": (time.perf_counter() - start) * 1e6})]


def list_jobs() -> Jobs:
    for shape in ("32768x4096", "2670x50257", "?x?"):
        yield Job(shape), partial(measure_ptx, shape)
    for make in (in_a_chain, side_by_side, in_functions):
        name = make.__name__.replace("_", " ")
        yield Job(name), partial(measure_passes, name, make)
