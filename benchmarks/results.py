"""What a run measures, and the JSON file that keeps it. A report needs nothing else."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

# Every contender, in the order of the columns. A floor is what none can beat by much.
FLOORS = {"copy": "copy", "floor": "floor", "cublas": "cuBLAS", "kernels": "kernels alone"}
OURS = {
    "ours": "ours",
    "dynamic": "dynamic",
    "mma": "ours without wgmma",
    "plain": "ours by `is_causal`",
    "cached": "filled caches",
}
PEERS = {
    "eager": "eager",
    "compile": "compile",
    "autotuned": "autotuned",
    "triton": "Triton",
    "cudnn": "cuDNN",
    "fa4": "FA4",
    "flash": "FA2",
    "flex": "Flex",
    "quack": "QuACK",
    "liger": "Liger",
    "recomputing": "Liger, recomputing",
    "flashinfer": "FlashInfer",
    "jax": "JAX",
}
# Stands for the fastest peer of a row.
BEST = "best"


class WrongResultError(Exception):
    pass


class Target(NamedTuple):
    """The least of one contender's time over another's: in a row, or in the geometric mean of
    all the rows of a section that name it."""

    over: str
    least: float
    of: str = "ours"
    is_mean: bool = False


def list_targets(least: Mapping[str, float]) -> list[Target]:
    """Leaves out the zeros, which stand for a peer that only takes part."""
    return [Target(*each) for each in least.items() if each[1]]


@dataclass
class Row:
    """What each contender did on one case: it has microseconds, or a reason to have none."""

    section: str
    case: str
    targets: list[Target] = field(default_factory=list)
    # The variants of a case stand side by side.
    variant: str = ""
    most_microseconds: float = 0
    most_mebibytes: float = 0
    times: dict[str, float] = field(default_factory=dict)
    mebibytes: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    # Further columns, by their headings.
    notes: dict[str, str] = field(default_factory=dict)
    # A sentence for below the table.
    remark: str = ""

    @property
    def name(self) -> str:
        return f"{self.case}, {self.variant}" if self.variant else self.case

    @property
    def best_peer(self) -> str | None:
        return min((p for p in PEERS if p in self.times), key=self.times.__getitem__, default=None)

    def ratio(self, slow: str, fast: str = "ours") -> float | None:
        name = self.best_peer if slow == BEST else slow
        if name is None or name not in self.times or fast not in self.times:
            return None
        return self.times[name] / self.times[fast]

    def is_absent(self, name: str) -> bool:
        return name in PEERS and self.failures.get(name, "").startswith(
            ModuleNotFoundError.__name__
        )

    def is_error(self, name: str) -> bool:
        """Some peers are held to our result, so a peer's wrong one counts too."""
        return name not in PEERS or self.failures[name].startswith(WrongResultError.__name__)


@dataclass
class Record:
    """The outcome of one job."""

    table: str
    job: str
    place: int = 0
    # "done", "failed", "skipped" or "not run".
    state: str = "not run"
    reason: str = ""
    rows: list[Row] = field(default_factory=list)
    # Set if the job times this peer alone.
    peer: str = ""
    device: str = ""
    versions: str = ""
    # How long it ran, and how much of that with the machine to itself.
    seconds: float = 0
    seconds_alone: float = 0

    @property
    def has_error(self) -> bool:
        if self.state == "failed":
            return not self.peer
        return any(row.is_error(name) for row in self.rows for name in row.failures)


def merge_rows(records: Iterable[Record], section: str) -> list[Row]:
    """The rows of a section in order, with those that several jobs share joined."""
    merged: dict[str, Row] = {}
    for record in sorted(records, key=lambda each: each.place):
        for row in (row for row in record.rows if row.section == section):
            joint = merged.setdefault(row.name, read_row(asdict(row)))
            joint.times |= row.times
            joint.mebibytes |= row.mebibytes
            joint.failures |= row.failures
    return list(merged.values())


def read_row(fields: dict[str, Any]) -> Row:
    row = Row(**fields)
    row.targets = [Target(*each) for each in fields["targets"]]
    return row


def load(path: Path) -> list[Record]:
    saved = json.loads(path.read_text())
    return [Record(**each | {"rows": list(map(read_row, each["rows"]))}) for each in saved]


def write_whole(path: Path, text: str) -> None:
    """A run that is cut off leaves no half file."""
    unfinished = path.with_suffix(".tmp")
    unfinished.write_text(text)
    unfinished.replace(path)


def save(path: Path, records: Iterable[Record]) -> None:
    write_whole(path, "[\n" + ",\n".join(json.dumps(asdict(each)) for each in records) + "\n]\n")
