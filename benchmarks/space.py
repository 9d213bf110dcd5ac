"""What the tuning sweep tries: schedules, and the shapes to try them on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

ELEMENTS = 1 << 27
# Rows of up to this many bytes get one choice, however few of them there are.
SHORT_BYTES = 8192
# Each entry of the table serves up to one of these numbers of rows, or any number.
ROW_LIMITS = {"reduced": (2, 8, 32, 128, 512), "row": (128, 1024, 8192)}


@dataclass(frozen=True)
class Schedule:
    """The fields of `#softmax.schedule`. Every schedule in a table is elastic."""

    vector: int
    vectors: int
    threads: int
    keep: str
    lanes: str = "reduced"
    access: str = "aligned"
    rows: int = 1
    batch: int = 1
    blocks: int = 1
    exchange: str = "cluster"
    registers: int = 0

    @property
    def capacity(self) -> float:
        """The longest row that it can take."""
        if self.keep == "nothing":
            return math.inf
        wide = self.lanes == "reduced" and self.access != "staged"
        ends = self.vector - 1 if self.access in ("ragged", "skewed") else 0
        return (self.vector if wide else 1) * self.vectors * self.threads * self.blocks + ends

    @property
    def uses_cluster(self) -> bool:
        return self.blocks > 1 and self.exchange == "cluster"

    def attribute(self, max_width: int = 0, max_rows: int = 0) -> str:
        order = "lanes access vector vectors threads rows batch blocks exchange keep registers"
        plain = Schedule(0, 0, 0, "")
        fields = {n: v for n in order.split() if (v := getattr(self, n)) != getattr(plain, n)}
        fields |= {"elastic": "true", "max_width": max_width, "max_rows": max_rows}
        return f"#softmax.schedule<{', '.join(f'{n} = {v}' for n, v in fields.items() if v)}>"


@dataclass(frozen=True)
class Point:
    """A shape `outer x width x inner`, reduced along `width`."""

    outer: int
    width: int
    inner: int = 1


@dataclass(frozen=True)
class Section:
    """Shapes of rising width that consecutive entries of a table serve."""

    name: str
    points: tuple[Point, ...]
    schedules: tuple[Schedule, ...]
    max_rows: int = 0
    # Rows longer than this go on to later sections.
    max_width: int = 0
    # Whether the input is moved off its alignment, which rules out aligned vectors.
    offset: bool = False


def ladder(first: float, last: float, ratio: float) -> list[int]:
    steps = round(math.log(last / first, ratio))
    return sorted({round(first * (last / first) ** (n / steps)) for n in range(steps + 1)})


def with_limits(schedules: list[Schedule], size: int) -> tuple[Schedule, ...]:
    """Each schedule as it is and, if it holds much, under two limits on registers."""

    def variants(s: Schedule) -> Iterator[Schedule]:
        yield s
        held = s.vectors * max(s.vector * (4 if s.keep == "exponentials" else size) // 4, 1)
        state = 3 * s.vector if s.lanes == "row" else 0
        # At each of these, a multiprocessor holds one more warp per scheduler.
        steps = [n for n in (56, 64, 72, 80, 96, 128, 168) if n >= held + state + 24]
        if held >= 32 and s.keep != "nothing" and (s.vectors > 4 or s.lanes == "row"):
            yield from (replace(s, registers=n) for n in steps[:2])

    return tuple(v for s in schedules for v in variants(s))


def short_schedules(vector: int) -> tuple[list[Schedule], list[Schedule]]:
    """For short rows of whole vectors, and of any length."""
    kept = Schedule(vector, 1, 32, "exponentials")
    tiles = [(1, 2), (1, 4), (2, 1), (2, 2), (3, 1), (4, 1), (8, 1)]
    in_warp = [replace(kept, vectors=v, batch=b, rows=4) for v, b in tiles]
    in_block = [replace(kept, vectors=v, threads=512) for v in (1, 2, 3, 4)]
    scalars = [(2, 8), (3, 8), (4, 4), (4, 8), (5, 4), (6, 4), (8, 4), (10, 4), (12, 2), (16, 2)]
    staged = [replace(kept, access="staged", vectors=v, batch=b, rows=4) for v, b in scalars]
    ragged = [replace(s, access="ragged") for s in in_warp + in_block]
    return in_warp + in_block, staged + ragged


def spread(base: Schedule, workspace_blocks: int) -> list[Schedule]:
    return [replace(base, blocks=16), replace(base, blocks=workspace_blocks, exchange="workspace")]


def long_schedules(size: int) -> list[Schedule]:
    base = Schedule(16 // size, 1, 1, "exponentials", access="ragged")
    small = [(128, 2), (256, 2), (128, 4), (256, 4), (512, 4), (1024, 4)]
    large = [(128, 8), (256, 8), (512, 8), (256, 12), (128, 16), (256, 16), (512, 16)]
    large += [(256, 10), (512, 12), (128, 20), (128, 24), (128, 32)]
    kept = [replace(base, threads=t, vectors=v) for t, v in small]
    keep = "input" if size == 2 else "exponentials"
    kept += [replace(base, threads=t, vectors=v, keep=keep) for t, v in large]
    streamed = [
        replace(base, threads=t, vectors=v, keep="nothing") for t, v in [(512, 4), (1024, 4)]
    ]
    return [s for each in kept + streamed for s in spread(each, 1024)]


def skewed_schedules() -> tuple[Schedule, ...]:
    """For 16-bit inputs that start elsewhere in a vector than the output does."""
    base = Schedule(8, 3, 512, "exponentials", access="skewed")
    held = [replace(base, vectors=8, threads=t, keep="input") for t in (128, 256, 512)]
    spread_out = [s for each in held for s in spread(each, 1024)]
    return (base, *(replace(s, registers=n) for s in spread_out for n in (0, 64, 72)))


def scalar_schedules() -> list[Schedule]:
    kept = Schedule(1, 1, 32, "exponentials")
    in_warp = [replace(kept, vectors=v, batch=b, rows=4) for v, b in [(4, 4), (16, 1)]]
    wide = [
        replace(kept, vectors=v, threads=t, blocks=8) for v, t in [(16, 256), (32, 256), (32, 512)]
    ]
    streamed = replace(kept, vectors=16, threads=512, keep="nothing")
    return [*in_warp, *wide, streamed, replace(streamed, blocks=512, exchange="workspace")]


def across_schedules(size: int, vector: int) -> list[Schedule]:
    """For an axis other than the last."""
    keep = "input" if size == 2 and vector > 1 else "exponentials"
    base = Schedule(vector, 1, 1, keep, lanes="row")
    # Each entry is rows, threads and vectors.
    in_block = [(128, 1, 4), (128, 1, 12), (128, 1, 24), (64, 8, 8), (16, 32, 8), (16, 32, 12)]
    in_block += [(8, 64, 8), (8, 64, 12)]
    wide = [(8, 32, 16), (4, 64, 8), (4, 64, 16), (8, 64, 16), (4, 32, 16), (4, 32, 24)]
    wide += [(4, 128, 16), (2, 128, 16), (16, 16, 16), (8, 32, 24)]
    streamed = [(8, 64, 4)]
    if vector == 1:
        in_block = [(256, 1, 4), (256, 1, 8), (128, 1, 16), (256, 1, 32), (64, 8, 16), (32, 16, 32)]
        wide, streamed = [(32, 16, 32), (16, 32, 32), (16, 16, 64)], [(32, 16, 16)]

    def make(shapes: list[tuple[int, int, int]], model: Schedule) -> list[Schedule]:
        return [replace(model, rows=r, threads=t, vectors=v) for r, t, v in shapes]

    blocks, split = make(in_block, base), make(wide, base)
    if vector == 8:
        # Half a vector halves the state that each thread must merge.
        half = replace(base, vector=4)
        blocks += make([(128, 1, 16), (128, 1, 24), (16, 32, 12), (16, 32, 16), (16, 32, 24)], half)
        split += make([(8, 32, 32), (16, 32, 32), (8, 32, 16), (8, 64, 16), (16, 16, 32)], half)
    streams = make(streamed, replace(base, keep="nothing"))
    return blocks + streams + [s for each in split + streams for s in spread(each, 128)]


def fill(width: int, inner: int = 1) -> Point:
    return Point(max(ELEMENTS // (width * inner), 1), width, inner)


def last_axis_sections(size: int) -> Iterator[Section]:
    vector, short = 16 // size, SHORT_BYTES // size
    aligned, unaligned = (tuple(each) for each in short_schedules(vector))
    # A width just past a power of two leaves the most lanes idle.
    whole = {n * vector for k in range(10) for n in (2**k, 2**k + 1, 3 * 2**k // 2)}
    odd = {n for k in range(1, 12) for n in (2**k + 1, 3 * 2**k // 2 + 1, 2 ** (k + 1) - 1)}
    odd |= {5 * 2**k + 1 for k in range(1, 7)} | {7 * 2**k + 1 for k in range(2, 5)}
    for name, widths, tried in [("aligned", whole, aligned), ("ragged", odd | {2, 6}, unaligned)]:
        fits = [w for w in sorted(widths) if w <= short and (name == "aligned" or w % vector)]
        yield Section(f"short {name}", tuple(map(fill, fits)), tried, max_width=short)

    tried = with_limits(long_schedules(size), size)
    for rows in ROW_LIMITS["reduced"]:
        long = [w - 1 for w in ladder(2 * short, ELEMENTS // rows * 2, 2)]
        yield Section("long", tuple(Point(rows // 2, w) for w in long), tried, max_rows=rows)
    long = [w - 1 for w in ladder(short * 2**0.25, 1 << 20, 2**0.25)]
    yield Section("long", tuple(map(fill, long)), tried)

    scalars = tuple(scalar_schedules())
    points = tuple(map(fill, ladder(4, 512, 2)))
    yield Section("short strided", points, scalars, max_width=512, offset=True)
    if size == 2:
        points = tuple(map(fill, ladder(1024, 1 << 18, 2)))
        yield Section("skewed", points, skewed_schedules(), max_width=1 << 18, offset=True)
    points = tuple(map(fill, ladder(1024, short, 2)))
    yield Section("strided", points, scalars, max_width=short, offset=True)
    points = tuple(Point(8, w) for w in ladder(2 * short, 1 << 23, 4))
    yield Section("long strided", points, scalars, max_rows=64, offset=True)
    points = tuple(map(fill, ladder(2 * short, 1 << 20, 2)))
    yield Section("long strided", points, scalars, offset=True)


def other_axis_sections(size: int) -> Iterator[Section]:
    for name, vector, skew in [("aligned", 16 // size, 0), ("ragged", 1, 1)]:
        tried = with_limits(across_schedules(size, vector), size)
        widths = ladder(2, 256, 1.3 if vector > 1 else 2)
        points = tuple(fill(w, 16384 + skew) for w in widths)
        yield Section(f"short {name}", points, tried, max_width=256)
        for rows in ROW_LIMITS["row"] if vector > 1 else ROW_LIMITS["row"][:2]:
            long = ladder(512, ELEMENTS // rows * 2, 2 if vector > 1 else 4)
            points = tuple(Point(1, w, rows // 2 + skew) for w in long)
            yield Section(f"long {name}", points, tried, max_rows=rows)
        points = tuple(fill(w, 16384 + skew) for w in ladder(362, 16384, 2**0.5))
        yield Section(f"long {name}", points, tried)


def sections(key: str) -> list[Section]:
    """The sections of one list of a table, such as `reduced_16`, in the list's order."""
    lanes, bits = key.split("_")
    return list((last_axis_sections if lanes == "reduced" else other_axis_sections)(int(bits) // 8))


KEYS = ("reduced_16", "reduced_32", "row_16", "row_32")
