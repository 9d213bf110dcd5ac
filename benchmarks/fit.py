"""Fits a tuning table to the timings of a sweep: few kernels, and little lost on any shape."""

import math
from collections.abc import Iterator

from space import Point, Schedule, Section, sections

# Microseconds, by shape and then by schedule.
Timings = dict[str, dict[str, float]]

# A kernel, or an entry, is worth having if it saves this much cost.
KERNEL_PRICE = 4.0
ENTRY_PRICE = 0.25


def label(section: Section, point: Point) -> str:
    return f"{point.outer}x{point.width}x{point.inner}{' offset' if section.offset else ''}"


def get_costs(section: Section, timings: Timings, sm_90: bool) -> list[dict[Schedule, float]]:
    """For each point, what each schedule loses against the best: 1 is about 3%."""
    # Layouts without vectors are rare, and a launch of microseconds is hard to time.
    weight = 0.02 if section.schedules[0].vector == 1 else 0.2 if section.max_rows else 1
    costs = []
    # The limits on registers were checked for spills on sm_90 alone.
    for point in section.points:
        measured = timings[label(section, point)]
        times = {
            s: measured[s.attribute()]
            for s in section.schedules
            if s.attribute() in measured and (sm_90 or not (s.uses_cluster or s.registers))
        }
        best = min(times.values())
        losses = {s: math.log(time / best) / 0.03 for s, time in times.items()}
        costs.append({s: weight * loss * (1 + loss) / 2 for s, loss in losses.items()})
    # The last entry of an open section must take rows of any length.
    if not section.max_width:
        streams = {s: cost for s, cost in costs[-1].items() if s.keep == "nothing"}
        costs.append({s: cost - min(streams.values()) for s, cost in streams.items()})
    return costs


def choose_kernels(costs: list[dict[Schedule, float]]) -> set[Schedule]:
    """Starts from every schedule that is best somewhere, and swaps or drops while that pays."""
    everything = list(dict.fromkeys(s for point in costs for s in point))

    def total(kernels: set[Schedule]) -> float:
        lost = sum(min(point.get(s, math.inf) for s in kernels) for point in costs)
        return lost + KERNEL_PRICE * len(kernels)

    chosen = {min(point, key=point.__getitem__) for point in costs}
    while True:
        fewer = [chosen - {s} for s in everything if s in chosen]
        best = min(fewer, key=total)
        if total(best) >= total(chosen):
            best = min((each | {s} for each in [*fewer, chosen] for s in everything), key=total)
        if total(best) >= total(chosen) - 1e-9:
            return chosen
        chosen = best


def choose_path(costs: list[dict[Schedule, float]], kernels: set[Schedule]) -> list[Schedule]:
    """The cheapest schedule for each point, where each change of schedule has a price."""
    paths: list[tuple[float, list[Schedule]]] = [(0, [])]
    for point in costs:
        paths = [
            min(
                (
                    (sofar + cost + ENTRY_PRICE * (path[-1:] != [s]), [*path, s])
                    for sofar, path in paths
                ),
                key=lambda option: option[0],
            )
            for s, cost in point.items()
            if s in kernels
        ]
    return min(paths, key=lambda option: option[0])[1]


def get_entries(section: Section, path: list[Schedule]) -> Iterator[str]:
    widths = [point.width for point in section.points]
    for n, schedule in enumerate(path):
        if path[n + 1 : n + 2] == [schedule]:
            continue
        limit = section.max_width
        if n + 1 < len(widths):
            # Between two measured widths, the lower one's schedule goes as far as it can hold.
            middle = math.isqrt(widths[n] * widths[n + 1])
            limit = middle if schedule.capacity >= widths[n + 1] else 0
        yield schedule.attribute(limit if limit < schedule.capacity else 0, section.max_rows)


def fit_list(key: str, timings: Timings, sm_90: bool) -> str:
    parts = sections(key)
    costs = [get_costs(section, timings, sm_90) for section in parts]
    kernels = choose_kernels([point for each in costs for point in each])
    lines = []
    for section, each in zip(parts, costs, strict=True):
        rows = f", at most {section.max_rows} of them" if section.max_rows else ""
        lines.append(f"// {section.name.capitalize()} rows{rows}.")
        lines += [f"{entry}," for entry in get_entries(section, choose_path(each, kernels))]
    body = "\n".join(f"      {line}" for line in lines).removesuffix(",")
    return f"    {key} = [\n{body}\n    ]"


def fit_table(gpu: str, timings: dict[str, Timings]) -> str:
    """The text of a tuning file. On a GPU without clusters, both architectures get one table."""
    tables = [
        f"  {arch} = {{\n"
        + ",\n".join(fit_list(key, each, arch == "sm_90") for key, each in timings.items())
        + "\n  }"
        for arch in ("sm_90", "sm_80")
    ]
    return (
        f"// Written by benchmarks/tune.py on one {gpu}. See docs/schedules.md.\n"
        "module attributes {softmax.tuning = {\n  version = 1,\n" + ",\n".join(tables) + "\n}} {}\n"
    )
