"""Turns the timings of a run into a table and a plot."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path

from cases import Case

PEERS = ("eager", "compile", "autotuned", "triton", "cudnn", "jax")
DYNAMIC_SLACK = 1.1
MEAN_SPEEDUP = 1.25


@dataclass
class Result:
    case: Case
    dtype: str
    # Microseconds for "copy", "ours", "dynamic", and each peer that ran.
    times: dict[str, float] = field(default_factory=dict)

    @property
    def best_peer(self) -> str | None:
        return min((p for p in PEERS if p in self.times), key=self.times.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        return self.times[self.best_peer] / self.times["ours"] if self.best_peer else None

    def of_copy(self, name: str) -> float:
        return self.times["copy"] / self.times[name]

    def get_misses(self) -> list[str]:
        misses = []
        if self.of_copy("ours") < self.case.of_copy:
            misses.append(f"{self.case.of_copy:.0%} of copy")
        if self.speedup is not None and self.speedup < self.case.over_peers:
            misses.append(f"{self.case.over_peers:.2f}x")
        if self.times["dynamic"] > DYNAMIC_SLACK * self.times["ours"]:
            misses.append("dynamic")
        return misses


def format_time(microseconds: float | None) -> str:
    return "" if microseconds is None else f"{microseconds:.{1 if microseconds < 100 else 0}f}"


def format_rows(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def format_table(results: list[Result]) -> str:
    peers = [p for p in PEERS if any(p in r.times for r in results)]
    timed = ["copy", "ours", "dynamic", *peers]
    rows = [
        [
            r.case.name,
            *(format_time(r.times.get(name)) for name in timed),
            f"{r.of_copy('ours'):.0%}",
            *([f"{r.speedup:.2f}x" if r.speedup else ""] if peers else []),
            ", ".join(r.get_misses()),
        ]
        for r in results
    ]
    speedup = ["over best peer"] if peers else []
    return format_rows(["Shape", *timed, "of copy", *speedup, "target missed"], rows)


def format_report(gpu: str, results: list[Result]) -> str:
    text = f"Microseconds on one {gpu}.\n"
    for in_grid, title in [(True, "The grid"), (False, "Random widths")]:
        for dtype in dict.fromkeys(r.dtype for r in results):
            chosen = [r for r in results if r.case.in_grid == in_grid and r.dtype == dtype]
            if not chosen:
                continue
            text += f"\n### {title}, {dtype}\n\n{format_table(chosen)}"
            if speedups := [r.speedup for r in chosen if r.speedup]:
                mean = statistics.geometric_mean(speedups)
                text += f"\nGeometric mean over the best peer: {mean:.2f}x"
                text += f" (target {MEAN_SPEEDUP}x).\n"
    return text


def plot(gpu: str, results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    grid = [r for r in results if r.case.in_grid]
    dtypes = list(dict.fromkeys(r.dtype for r in grid))
    figure = Figure(figsize=(11, 7), layout="constrained")
    panels = figure.subplots(1, len(dtypes), sharey=True, squeeze=False)[0]
    for axes, dtype in zip(panels, dtypes, strict=True):
        rows = [r for r in grid if r.dtype == dtype]
        ours = [100 * r.of_copy("ours") for r in rows]
        axes.barh([r.case.name for r in rows], ours, 0.6, color="#9ecae1", label="softmax-mlir")
        for peer, marker in zip(PEERS, "os^Dvx", strict=True):
            points = [(100 * r.of_copy(peer), n) for n, r in enumerate(rows) if peer in r.times]
            if points:
                axes.scatter(*zip(*points, strict=True), s=22, marker=marker, label=peer, zorder=3)
        axes.axvline(100, color="black", linewidth=0.8)
        axes.set(title=dtype, xlabel="% of a copy kernel's speed", xlim=(0, 105))
        axes.set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.suptitle(f"Softmax on one {gpu}")
    figure.savefig(path, dpi=90)
