"""What the benchmarks do around their timing: flags, compiling ahead, and saving results."""

import argparse
import json
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import (
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
)
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from report import Outcome
from tqdm import tqdm

# Each worker holds a CUDA context or the operands of a case, so GPU memory limits their number.
WORKERS = min(len(os.sched_getaffinity(0)), 16)
Task = Callable[[], Any]

# Otherwise torch.compile starts a process per core in each worker, and beside the timing.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("build/benchmark"))


def name_device(device: str) -> str:
    return f"one {torch.cuda.get_device_name()}" if device == "cuda" else "the CPU"


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the flags that all benchmarks of kernels have."""
    add_output(parser)
    parser.add_argument("--match", default="", help="only cases whose name holds this")
    parser.add_argument("--tuning", help="a tuning file to use in place of the built-in table")
    ahead = parser.add_mutually_exclusive_group()
    ahead.add_argument(
        "--prepare", action="store_true", help="only fill the peers' caches of compiled kernels"
    )
    ahead.add_argument("--prepared", action="store_true", help="skip that, after a --prepare")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("the benchmark needs a CUDA GPU, and PyTorch finds none")
    return arguments


def get_compile_flags(tuning: str | None = None) -> list[str]:
    arch = {8: "sm_80", 9: "sm_90a"}.get(torch.cuda.get_device_capability()[0], "sm_90")
    return [f"--arch={arch}"] + ([f"--tuning={tuning}"] if tuning else [])


def finish_all(pool: Executor, title: str, tasks: Iterable[Task]) -> list[Future[Any]]:
    """A task that raises does so again when its future is asked for the result."""
    with pool:
        futures = [pool.submit(task) for task in tasks]
        list(tqdm(as_completed(futures), title, len(futures)))
    return futures


def compile_in_threads(tasks: dict[Any, Task]) -> dict[Any, Future[Any]]:
    futures = finish_all(ThreadPoolExecutor(WORKERS), "compiling", tasks.values())
    return dict(zip(tasks, futures, strict=True))


def take_turns(measure: Callable[..., list[Any]], jobs: Sequence[Any], *args: Any) -> list[Any]:
    """The results of `measure(job, *args, barrier, lock)`, which has a process for each job.

    All wait at the barrier once they have compiled, and hold the lock while they time.
    """
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        shared = manager.Barrier(len(jobs)), manager.Lock()
        running = [pool.submit(measure, job, *args, *shared) for job in jobs]
        return [result for each in running for result in each.result()]


def align_cache_keys() -> None:
    """Lets a worker's entries in torch.compile's cache be found by the main process.

    A key holds a pickle of `torch.contiguous_format`, which names the first module that has an
    attribute `torch`. In a worker alone, that would be this alias of the script.
    """
    sys.modules.pop("__mp_main__", None)


def prepare(arguments: argparse.Namespace, tasks: Sequence[Task]) -> None:
    """Fills the caches that torch.compile and Triton keep on disk. Exits on --prepare.

    Both compile in Python, so this takes processes.
    """
    align_cache_keys()
    if not arguments.prepared:
        pool = ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn"), align_cache_keys)
        for future in finish_all(pool, "compiling the peers", tasks):
            if error := future.exception():
                print(f"warning: a peer was not compiled ahead: {error!r}", file=sys.stderr)
    if arguments.prepare:
        raise SystemExit(0)


def save(path: Path, report: str, outcomes: Sequence[Outcome]) -> None:
    """The report, and the raw results beside it. A run that is cut off leaves no half file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    raw = json.dumps([asdict(outcome) for outcome in outcomes], indent=1)
    for target, text in [(path.with_suffix(".json"), raw), (path, report)]:
        unfinished = target.with_suffix(".tmp")
        unfinished.write_text(text)
        unfinished.replace(target)


def exit_if_failed(outcomes: Sequence[Outcome], names: Iterable[str]) -> None:
    failed = [name for name in names if any(name in each.failures for each in outcomes)]
    if failed:
        raise SystemExit(f"error: the report lists failures of: {', '.join(failed)}")
