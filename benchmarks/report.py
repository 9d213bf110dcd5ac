"""Turns the records of a run into Markdown."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from results import BEST, FLOORS, OURS, PEERS, Record, Row, Target, merge_rows
from tables import TABLES, Section

LABELS = FLOORS | OURS | PEERS
# The microseconds in each unit, by its first word.
SCALES = {"Microseconds": 1, "Milliseconds": 1e3, "Seconds": 1e6}
# A ratio below this no longer rounds to 1.00x.
LOSS = 0.995


class Verdict(NamedTuple):
    """How one case did against one target. Without a figure, a contender had no time."""

    target: str
    case: str
    figure: str | None
    is_met: bool


def get_label(section: Section, name: str) -> str:
    return "the best peer" if name == BEST else section.labels.get(name, LABELS[name])


def format_time(section: Section, microseconds: float) -> str:
    scale = SCALES[section.unit.split()[0]]
    value = microseconds / scale
    return f"{value:.{0 if value >= 100 else 1 if scale == 1 else 2}f}"


def format_ratio(ratio: float | None, over: str, more_digits: int = 0) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.{more_digits}%}" if over in FLOORS else f"{ratio:.{2 + more_digits}f}x"


def format_cell(section: Section, row: Row, name: str) -> str:
    if name in row.failures:
        return "not installed" if row.is_absent(name) else "fails"
    if name not in row.times:
        return ""
    memory = f" ({row.mebibytes[name]:.0f})" if name in row.mebibytes else ""
    return format_time(section, row.times[name]) + memory


def format_lines(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def list_cells(section: Section, rows: Sequence[Row], row: Row) -> dict[str, str]:
    """A row's cells by their headings, which all `rows` share."""
    names = [n for n in LABELS if any(n in each.times or n in each.failures for each in rows)]
    cells = {get_label(section, name): format_cell(section, row, name) for name in names}
    for name in (name for name in names if name in FLOORS):
        cells[f"of {get_label(section, name)}"] = format_ratio(row.ratio(name), name)
    if peers := [name for name in names if name in PEERS]:
        over = get_label(section, peers[0] if len(peers) == 1 else BEST)
        cells[f"over {over}"] = format_ratio(row.ratio(BEST), BEST)
    return cells | {heading: row.notes.get(heading, "") for each in rows for heading in each.notes}


def format_table(section: Section, rows: Sequence[Row]) -> str:
    header, lines = [section.cases], {row.case: [row.case] for row in rows}
    for variant in dict.fromkeys(row.variant for row in rows):
        some = {row.case: row for row in rows if row.variant == variant}
        for case, line in lines.items():
            cells = list_cells(section, list(some.values()), some.get(case, Row("", case)))
            line += cells.values()
        first, *rest = list(cells) or [""]
        header += [f"{variant}: {first}" if variant else first, *rest] if cells else []
    return format_lines(header, list(lines.values()))


def format_section(section: Section, rows: Sequence[Row], records: Sequence[Record]) -> str:
    devices = " and ".join(dict.fromkeys(each.device for each in records if each.rows))
    text = f"{section.unit}, on {devices}. {section.text}".strip()
    text += f"\n\n{format_table(section, rows)}"
    below = [row.remark for row in rows if row.remark][:1]
    for variant in dict.fromkeys(row.variant for row in rows):
        ratios = [ratio for row in rows if row.variant == variant and (ratio := row.ratio(BEST))]
        if len(ratios) > 1:
            cases = f"{len(ratios)} cases" + f" ({variant})" * bool(variant)
            mean = statistics.geometric_mean(ratios)
            below.append(f"Over the best peer, the geometric mean of {cases} is {mean:.2f}x.")
    return text + (f"\n{' '.join(below)}\n" if below else "")


def format_gaps(records: Sequence[Record]) -> str:
    """Says so if some of a table's jobs were skipped, failed, or are still to run."""
    if not records:
        return "Not run.\n"
    gaps = [f"Skipped: {each.reason}." for each in records if each.state == "skipped"]
    for state in ("failed", "not run"):
        if count := sum(each.state == state for each in records):
            gaps.append(f"{state.capitalize()}: {count} of {len(records)} jobs.")
    return " ".join(gaps) + "\n" if gaps else ""


def describe_target(section: Section, target: Target) -> str:
    subject = "" if target.of == "ours" else f"{get_label(section, target.of)}: "
    share = format_ratio(target.least, target.over) + " of" * (target.over in FLOORS)
    mean = ", in the geometric mean" * target.is_mean
    return f"{subject}{share} {get_label(section, target.over)}{mean}"


def judge(section: Section, rows: Sequence[Row]) -> Iterator[Verdict]:
    for target in dict.fromkeys(target for row in rows for target in row.targets):
        named = [row for row in rows if target in row.targets]
        ratios = {row.name: row.ratio(target.over, target.of) for row in named}
        if target.is_mean:
            known = [ratio for ratio in ratios.values() if ratio]
            mean = statistics.geometric_mean(known) if len(known) == len(ratios) else None
            ratios = {f"{len(ratios)} cases": mean}
        for case, ratio in ratios.items():
            figure = format_ratio(ratio, target.over, more_digits=1) or None
            is_met = (ratio or 0) >= target.least
            yield Verdict(describe_target(section, target), case, figure, is_met)
    for row in rows:
        for most, found, unit in [
            (row.most_microseconds, row.times.get("ours"), "us"),
            (row.most_mebibytes, row.mebibytes.get("ours"), "MiB"),
        ]:
            if most:
                figure = None if found is None else f"{found:.1f} {unit}"
                is_met = found is not None and found <= most
                yield Verdict(f"at most {most:.0f} {unit}", row.name, figure, is_met)


def list_target_lines(section: Section, rows: Sequence[Row]) -> Iterator[list[str]]:
    verdicts = list(judge(section, rows))
    for target in dict.fromkeys(each.target for each in verdicts):
        some = [each for each in verdicts if each.target == target]
        met = f"{sum(each.is_met for each in some)} of {len(some)}"
        if len(some) == 1 and some[0].is_met:
            met = f"{some[0].case} ({some[0].figure})"
        missed = [
            f"{each.case} ({each.figure})" for each in some if each.figure and not each.is_met
        ]
        unmeasured = sum(each.figure is None for each in some)
        yield [section.title, target, met, "; ".join(missed), str(unmeasured or "")]


def list_losses(section: Section, rows: Sequence[Row]) -> Iterator[list[str]]:
    for row in sorted(rows, key=lambda row: row.ratio(BEST) or 0):
        if row.best_peer and (ratio := row.ratio(BEST)) and ratio < LOSS:
            notes = "".join(f" ({heading}: {note})" for heading, note in row.notes.items())
            yield [
                section.title,
                row.name + notes,
                get_label(section, row.best_peer),
                f"{ratio:.2f}x",
            ]


def list_failures(records: Sequence[Record]) -> Iterator[str]:
    """The raw results have each whole message, and the log its traceback."""

    def shorten(reason: str) -> str:
        return " ".join(reason.split())[:200]

    for each in records:
        if each.state == "failed":
            yield f"- {each.table}, {each.job or 'its import'}: {shorten(each.reason)}\n"
        for row in each.rows:
            for name, reason in row.failures.items():
                where = (
                    "is not installed" if row.is_absent(name) else f"on {each.table}, {row.name}"
                )
                yield f"- {LABELS[name]} {where}: {shorten(reason)}\n"


def format_report(records: Sequence[Record]) -> str:
    machines = dict.fromkeys(f"- On {e.device}: {e.versions}.\n" for e in records if e.rows)
    parts = ["# Benchmarks\n", "".join(machines)]
    losses: list[list[str]] = []
    targets: list[list[str]] = []
    for name, table in TABLES.items():
        own = [each for each in records if each.table == name]
        for key, section in table.sections.items():
            rows = merge_rows(own, key)
            parts += [f"## {section.title}\n", format_gaps(own)]
            parts += [format_section(section, rows, own)] if rows else []
            losses += list_losses(section, rows)
            targets += list_target_lines(section, rows)
    failures = "".join(dict.fromkeys(list_failures(records)))
    parts += [
        "## Where we lose\n",
        format_lines(["Table", "Case", "To", "Our speed over its"], losses)
        if losses
        else "None.\n",
        "## Targets\n",
        format_lines(["Table", "Target", "Met", "Missed", "Not measured"], targets),
        "## Failures\n",
        failures or "None.\n",
    ]
    return "\n".join(filter(None, parts))
