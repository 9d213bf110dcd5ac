"""Turns the timings of a run into a table and a plot."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cases import Case

PEERS = ("eager", "compile", "autotuned", "triton", "cudnn", "jax")
DYNAMIC_SLACK = 1.1
MEAN_SPEEDUP = 1.25


@dataclass(kw_only=True)
class Outcome:
    """What each contender did on one case: it has microseconds, or a reason to have none."""

    times: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def attempt(self, name: str, measure: Callable[..., float | None], *arguments: object) -> None:
        """`measure` gives None for a case that the contender does not claim to handle."""
        try:
            if (microseconds := measure(*arguments)) is not None:
                self.times[name] = microseconds
        except Exception as error:
            self.failures[name] = f"{type(error).__name__}: {error}"

    def ratio(self, slow: str | None, fast: str) -> float | None:
        if slow is None or slow not in self.times or fast not in self.times:
            return None
        return self.times[slow] / self.times[fast]

    def took_part(self, name: str) -> bool:
        return name in self.times or name in self.failures

    def format_cell(self, name: str) -> str:
        return "failed" if name in self.failures else format_time(self.times.get(name))


@dataclass
class Result(Outcome):
    """The contenders are "copy", "ours", "dynamic", and the peers."""

    case: Case
    dtype: str

    @property
    def best_peer(self) -> str | None:
        return min((p for p in PEERS if p in self.times), key=self.times.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        return self.ratio(self.best_peer, "ours")

    def of_copy(self, name: str) -> float:
        return self.ratio("copy", name) or 0

    def get_misses(self) -> list[str]:
        misses = []
        if self.of_copy("ours") < self.case.of_copy:
            misses.append(f"{self.case.of_copy:.0%} of copy")
        if self.speedup is not None and self.speedup < self.case.over_peers:
            misses.append(f"{self.case.over_peers:.2f}x")
        if (self.ratio("dynamic", "ours") or math.inf) > DYNAMIC_SLACK:
            misses.append("dynamic")
        return misses


def format_time(microseconds: float | None) -> str:
    return "" if microseconds is None else f"{microseconds:.{1 if microseconds < 100 else 0}f}"


def format_share(share: float | None) -> str:
    return f"{share:.0%}" if share else ""


def format_speedup(speedup: float | None) -> str:
    return f"{speedup:.2f}x" if speedup else ""


def format_failures(outcomes: Iterable[tuple[str, Outcome]]) -> str:
    """A line for each. The raw results have the whole message."""
    lines = [
        f"- {name} on {case}: {reason.splitlines()[0][:200]}\n"
        for case, outcome in outcomes
        for name, reason in outcome.failures.items()
    ]
    return "\n### Failures\n\n" + "".join(lines) if lines else ""


def format_rows(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def format_table(results: list[Result]) -> str:
    peers = [p for p in PEERS if any(r.took_part(p) for r in results)]
    timed = ["copy", "ours", "dynamic", *peers]
    rows = [
        [
            r.case.name,
            *map(r.format_cell, timed),
            format_share(r.of_copy("ours")),
            *([format_speedup(r.speedup)] if peers else []),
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
    return text + format_failures((f"{r.case.name} in {r.dtype}", r) for r in results)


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
