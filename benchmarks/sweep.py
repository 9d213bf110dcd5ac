"""Times every schedule of the search space on every shape that it can take."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import torch
from compiled import Function
from compiler import CompileError, build, softmax_source, spills, with_schedule
from fit import Timings, label
from space import ELEMENTS, Point, Schedule, Section
from timing import DTYPES, carve, count_sets, softmax_error, time_calls
from tqdm import tqdm


def get_shape(point: Point) -> tuple[int, ...]:
    rows = (point.outer, point.width)
    return rows if point.inner == 1 else (*rows, point.inner)


def build_all(schedules: Iterable[Schedule], dtype: str) -> dict[Schedule, Function]:
    """One function for all shapes per schedule, but for those that are illegal or spill."""
    major = torch.cuda.get_device_capability()[0]
    flags = ["--arch=sm_90" if major >= 9 else "--arch=sm_80"]

    def build_one(schedule: Schedule) -> Function | None:
        rank = 2 if schedule.lanes == "reduced" else 3
        source = with_schedule(softmax_source("?" * rank, dtype, 1), schedule.attribute())
        try:
            function = build(source, flags)
        except CompileError as error:
            if "illegal schedule" not in str(error):
                raise
            return None
        if spills(source):
            return None
        # The driver compiles a kernel on its first launch, so let that overlap too.
        shape = (8, schedule.vector) if rank == 2 else (8, 1, 8)
        x = torch.zeros(shape, dtype=DTYPES[dtype], device="cuda")
        function([x], [x])
        return function

    unique = list(dict.fromkeys(schedules))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = list(tqdm(pool.map(build_one, unique), "compiling", len(unique), leave=False))
    return {schedule: f for schedule, f in zip(unique, built, strict=True) if f is not None}


def time_point(
    section: Section, point: Point, functions: dict[Schedule, Function], pools: torch.Tensor
) -> dict[str, float]:
    shape = get_shape(point)
    input_bytes = point.outer * point.width * point.inner * pools.element_size()
    sets = count_sets(input_bytes, most=32)
    xs, ys = carve(pools[0], shape, sets, int(section.offset)), carve(pools[1], shape, sets)
    times = {}
    for schedule in section.schedules:
        # A block that is mostly idle, or one for each few elements, is never the best.
        hopeless = schedule.exchange == "workspace" and point.width < 1024
        if schedule not in functions or point.width > schedule.capacity or hopeless:
            continue

        def call(n: int, function: Function = functions[schedule]) -> None:
            function([xs[n % sets]], [ys[n % sets]])

        times[schedule.attribute()] = time_calls(call, max(sets, 2), replays=3)
    # The winner's speed counts only if its result is right.
    best = min(section.schedules, key=lambda s: times.get(s.attribute(), float("inf")))
    ys[0].fill_(float("nan"))
    functions[best]([xs[0]], [ys[0]])
    if softmax_error(xs[0], ys[0], axis=1) > 1:
        raise SystemExit(f"error: wrong result on {shape} with {best.attribute()}")
    return times


def sweep(key: str, work: list[tuple[Section, Point]]) -> Timings:
    """The timings of some points of one list of a table."""
    dtype = "bf16" if key.endswith("16") else "f32"
    functions = build_all((s for section, _ in work for s in section.schedules), dtype)
    pools = torch.randn((2, 4 * ELEMENTS), dtype=DTYPES[dtype], device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        return {
            label(section, point): time_point(section, point, functions, pools)
            for section, point in tqdm(work, key, mininterval=1)
        }
