"""A job, and what its code calls to deal with the scheduler from within a worker process."""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from results import Row

PR_SET_PDEATHSIG = 1
Found = TypeVar("Found")


@dataclass(frozen=True)
class Job:
    name: str
    # About how long it takes from cold caches. Longer jobs start first.
    seconds: float = 1
    # The GPU memory that it may need beyond what every worker is allowed.
    gibibytes: float = 0
    # Set if it times this peer alone. Such jobs have workers of their own.
    peer: str = ""


# What a table's function gives: each job, and the code that it runs.
Jobs = Iterator[tuple[Job, Callable[[], Sequence[Row]]]]


@dataclass(frozen=True)
class Settings:
    without: Sequence[str] = ()
    tuning: str | None = None


@dataclass
class Assignment:
    """The state of this process. Outside a worker there is no scheduler, and nothing waits."""

    scheduler: Connection | None = None
    settings: Settings = field(default_factory=Settings)
    # The peers that took an earlier worker down on this job, and how.
    broken: Mapping[str, str] = field(default_factory=dict)


current = Assignment()


def tell(kind: str, content: object = None) -> None:
    if current.scheduler:
        current.scheduler.send((kind, content))


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Stops all other workers. One of them may hold a cache's lock, so compile before."""
    tell("hold")
    if current.scheduler:
        current.scheduler.recv()
    try:
        yield
    finally:
        tell("release")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def require_working_gpu(reason: str) -> None:
    """Ends the worker if a failure has spoilt its CUDA context or its generator."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        try:
            torch.randn(1, device="cuda").item()
        except Exception:
            tell("broken", reason)
            os._exit(1)


def attempt(row: Row, name: str, action: Callable[..., Found], *arguments: object) -> Found | None:
    """Runs a contender's code, and puts down to it whatever goes wrong, crashes and hangs too.

    Gives None if the contender fails, has failed on this row before, or is left out.
    """
    if name in current.broken:
        row.failures[name] = current.broken[name]
    if name in row.failures or name in current.settings.without:
        return None
    tell("contender", name)
    found = None
    try:
        found = action(*arguments)
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except (Exception, SystemExit) as error:
        print(f"{name} on {row.name}:\n{traceback.format_exc()}", file=sys.stderr)
        found, row.failures[name] = None, describe(error)
    if name in row.failures:
        require_working_gpu(row.failures[name])
    tell("contender", "")
    return found


def record(row: Row, name: str, time: Callable[..., float | None], *arguments: object) -> None:
    """`time` gives microseconds, or None for a case that the contender does not claim."""
    if (microseconds := attempt(row, name, time, *arguments)) is not None:
        row.times[name] = microseconds


def forget_job() -> None:
    if torch := sys.modules.get("torch"):
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()


def serve(scheduler: Connection, source: str, settings: Settings, log: Path) -> None:
    """A worker's life: it runs jobs of the table whose function is `source`, until it is killed."""
    # Its session tells the compilers that it starts from all other processes.
    os.setsid()
    # A stopped worker would otherwise outlive a scheduler that is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Under another method, the locks that libraries make would outlive a worker that is killed.
    multiprocessing.set_start_method("fork", force=True)
    with log.open("a") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    current.scheduler, current.settings = scheduler, settings
    code = {job.name: measure for job, measure in pkgutil.resolve_name(source)()}
    gc.freeze()
    while True:
        name, current.broken = scheduler.recv()
        try:
            rows = code[name]()
            forget_job()
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            tell("broken", describe(error))
            return
        tell("done", list(rows))
