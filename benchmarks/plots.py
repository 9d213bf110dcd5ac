"""Draws the two plots from the records of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from report import LOSS, get_label
from results import BEST, PEERS, Record, merge_rows
from tables import TABLES

SECTIONS = {key: each for table in TABLES.values() for key, each in table.sections.items()}
AHEAD, BEHIND = "#3182bd", "#e6550d"
# The panels of each column. Each has its sections, with the word that comes before their cases.
HEADLINE = [
    {
        "Softmax in bf16": {"softmax bf16": ""},
        "Output layer with its loss, and a whole step": {"output-layer": "", "model": "Model, "},
        "Sampling (cuts, batch)": {"sampling": ""},
    },
    {
        "Attention, forward (batch, heads, length, head size)": {"forward": "", "decoding": ""},
        "Attention, forward and backward": {"step": ""},
    },
]
# A case, our speed over its best peer's, and that peer.
Bar = tuple[str, float, str]


def name_devices(records: Sequence[Record]) -> str:
    on_gpu = (each for each in records if each.rows and TABLES[each.table].device == "gpu")
    return " and ".join(dict.fromkeys(each.device for each in on_gpu))


def list_bars(records: Sequence[Record], sections: dict[str, str]) -> list[Bar]:
    return [
        (prefix + row.name, ratio, get_label(SECTIONS[key], row.best_peer))
        for key, prefix in sections.items()
        for row in merge_rows(records, key)
        if row.best_peer and (ratio := row.ratio(BEST))
    ]


def draw_bars(axes: Any, title: str, bars: Sequence[Bar]) -> None:
    cases, ratios, peers = zip(*bars, strict=True)
    colors = [BEHIND if ratio < LOSS else AHEAD for ratio in ratios]
    axes.barh(cases, [ratio - 1 for ratio in ratios], 0.7, left=1, color=colors)
    for place, (ratio, peer) in enumerate(zip(ratios, peers, strict=True)):
        text, end = f"{ratio:.2f}x {peer}", (max(ratio, 1), place)
        axes.annotate(text, end, (3, 0), textcoords="offset points", va="center", fontsize=8)
    least, most = min(*ratios, 1) / 1.05, max(*ratios, 1.2)
    axes.set(xscale="log", xlim=(least, most * (most / least) ** 0.5), ylim=(len(bars) - 0.4, -0.6))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_visible(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(labelsize=8, length=0)
    axes.set_title(title, fontsize=10, fontweight="bold", loc="right")


def draw_headline(records: Sequence[Record], path: Path) -> None:
    """Every case of these tables that has a peer is shown."""
    columns = [
        {title: bars for title, keys in column.items() if (bars := list_bars(records, keys))}
        for column in HEADLINE
    ]
    if not (columns := [column for column in columns if column]):
        return
    lines = max(sum(len(bars) + 2 for bars in column.values()) for column in columns)
    figure = Figure(figsize=(11, 0.8 + 0.16 * lines), layout="constrained")
    parts = figure.subfigures(1, len(columns), squeeze=False)[0]
    for part, column in zip(parts, columns, strict=True):
        heights = list(map(len, column.values()))
        panels = part.subplots(len(column), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (title, bars) in zip(panels, column.items(), strict=True):
            draw_bars(axes, title, bars)
    figure.suptitle(
        f"Our speed over the best peer's, on {name_devices(records)}\n"
        "Losses are orange. Each panel has its own logarithmic scale.",
        fontsize=11,
    )
    figure.savefig(path, dpi=100)


def draw_softmax(records: Sequence[Record], path: Path) -> None:
    found = {key: rows for key in TABLES["softmax"].sections if (rows := merge_rows(records, key))}
    if not found:
        return
    timed = [p for p in PEERS if any(p in row.times for rows in found.values() for row in rows)]
    figure = Figure(figsize=(11, 7), layout="constrained")
    panels = figure.subplots(1, len(found), sharey=True, squeeze=False)[0]
    for axes, (key, rows) in zip(panels, found.items(), strict=True):
        ours = [100 * (row.ratio("copy") or 0) for row in rows]
        axes.barh([row.case for row in rows], ours, 0.6, color="#9ecae1", label="softmax-mlir")
        for peer, marker in zip(timed, "os^Dvx", strict=False):
            shares = {
                n: 100 * share for n, r in enumerate(rows) if (share := r.ratio("copy", peer))
            }
            xs, ys = list(shares.values()), list(shares)
            axes.scatter(xs, ys, s=22, marker=marker, label=PEERS[peer], zorder=3)
        axes.axvline(100, color="black", linewidth=0.8)
        axes.set(title=SECTIONS[key].title, xlabel="% of a copy kernel's speed", xlim=(0, 105))
        axes.set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.suptitle(f"Softmax on {name_devices(records)}")
    figure.savefig(path, dpi=90)
