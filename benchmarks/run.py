#!/usr/bin/env python3
"""Checks and then times us beside the peers that are installed.

Writes report.md, results.json, headline.png, softmax.png and log.txt to OUT. A job whose results
are already there is not run again, so a second call completes a run that was cut off. Exits with
1 if a result is wrong, if something of ours fails, or if the run is cut off.
"""

import argparse
import contextlib
import importlib
import math
import multiprocessing
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import results
from jobs import Job, Settings, describe
from report import format_report, list_failures
from results import PEERS, Record
from scheduler import Limits, Scheduler, Task
from tables import FIRST, TABLES

# The GPU memory of each worker, for its context and a small job, and what a timing may add.
WORKER_GIBIBYTES, SPARE_GIBIBYTES = 2, 4
Records = dict[tuple[str, str], Record]
# Its name, the versions of the software, and the GiB that are free.
Device = tuple[str, str, float]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"gpu, cpu, {', '.join(TABLES)}; default: all")
    add("-o", "--output", type=Path, default=Path("build/benchmark"), metavar="OUT")
    add("--match", default="", metavar="TEXT", help="only jobs whose name holds this")
    add("--without", nargs="+", default=[], choices=PEERS, metavar="PEER", help=", ".join(PEERS))
    add("--again", action="store_true", help="also run the jobs whose results are in OUT")
    add("--report", action="store_true", help="only write the report and the plots, from the JSON")
    add("--minutes", type=float, default=math.inf, help="stop then, and report what is done")
    add("--workers", type=int, help="default: one for each core, and each 4 GiB of the GPU")
    add("--tuning", type=Path, help="a tuning file, for the tables that call softmax-compile")
    args = parser.parse_args()
    if unknown := set(args.tables) - {"gpu", "cpu", *TABLES}:
        parser.error(f"no table is named {', '.join(sorted(unknown))}; --help lists them")
    if args.workers is not None and args.workers < 1:
        parser.error("--workers must be at least 1")
    if args.tuning and not args.tuning.is_file():
        parser.error(f"{args.tuning} is not a file")
    if args.report and not (args.output / "results.json").is_file():
        parser.error(f"{args.output} has no results.json")
    named = set(args.tables or TABLES)
    args.tables = [name for name, table in TABLES.items() if named & {name, table.device}]
    return args


def survey(names: Sequence[str]) -> tuple[dict[str, Device], dict[str, list[Job] | Record]]:
    """The devices, and each table's jobs or a record of why it has none. This starts CUDA."""
    import machine
    import torch

    devices = {"cpu": machine.describe_cpu()}
    if torch.cuda.is_available():
        devices["gpu"] = machine.describe_gpu()

    def list_jobs(name: str) -> list[Job] | Record:
        if TABLES[name].device not in devices:
            return Record(name, "", state="skipped", reason="PyTorch finds no CUDA GPU")
        if absent := [package for package in TABLES[name].needs if not find_spec(package)]:
            return Record(name, "", state="skipped", reason=f"{absent[0]} is not installed")
        try:
            return [job for job, _ in pkgutil.resolve_name(TABLES[name].source)()]
        except Exception as error:
            return Record(name, "", state="failed", reason=describe(error))

    return devices, {name: list_jobs(name) for name in names}


def import_shared() -> None:
    """Sets up what all workers inherit. Not Inductor: it starts CUDA, which no fork survives."""
    # Otherwise torch.compile starts a process per core in each worker.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # Both sides follow PyTorch's number of threads.
    os.environ.pop("SOFTMAX_NUM_THREADS", None)
    if not find_spec("softmax_mlir"):
        sys.path.append(str(Path(__file__).resolve().parents[1] / "build" / "python"))
    for package in ("softmax_mlir", "torch"):
        if not find_spec(package):
            raise SystemExit(f"error: the benchmarks need the package {package}")
    importlib.import_module("torch._dynamo")


def plan(
    args: argparse.Namespace, listed: Mapping[str, Sequence[Job] | Record], records: Records
) -> list[Task]:
    """The jobs to run, in order. What is skipped, or has yet to run, is noted in `records`."""
    tasks, matches = [], 0
    for name, jobs in listed.items():
        records.pop((name, ""), None)
        if isinstance(jobs, Record):
            # A machine that lacks the device leaves another's results as they are.
            if jobs.state == "failed" or not any(table == name for table, _ in records):
                records[name, ""] = jobs
            continue
        for place, job in enumerate(jobs):
            if args.match not in job.name or job.peer in args.without:
                continue
            matches += 1
            record = Record(name, job.name, place, peer=job.peer)
            known = records.setdefault((name, job.name), record)
            if args.again or known.state != "done" or known.has_error:
                table = TABLES[name]
                # In a fork we cannot share PyTorch's threads, and would compete with them.
                is_fresh = table.device == "cpu"
                tasks.append(Task(job, record, table.source, table.is_solo, is_fresh))
    if args.match and not matches:
        raise SystemExit(f"error: no job that can run here has '{args.match}' in its name")
    if kept := matches - len(tasks):
        print(f"{kept} jobs have results in {args.output}; --again repeats them", file=sys.stderr)
    order = [*FIRST, *TABLES]
    return sorted(tasks, key=lambda t: (t.is_solo, order.index(t.record.table), -t.job.seconds))


def choose_limits(workers: int | None, gpu: Device | None) -> Limits:
    cores = len(os.sched_getaffinity(0))
    if gpu is None:
        return Limits(workers or cores)
    workers = workers or max(min(cores, int(gpu[2] / (2 * WORKER_GIBIBYTES))), 1)
    return Limits(workers, gpu[2] - workers * WORKER_GIBIBYTES - SPARE_GIBIBYTES)


def save(output: Path, records: Records) -> None:
    results.save(output / "results.json", records.values())
    results.write_whole(output / "report.md", format_report(list(records.values())))


def measure(args: argparse.Namespace, records: Records) -> int:
    """Gives the number of jobs that were cut off."""
    start = time.monotonic()
    import_shared()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        devices, listed = pool.submit(survey, args.tables).result()
    tasks = plan(args, listed, records)
    left = {(task.record.table, task.job.name) for task in tasks}

    def keep(record: Record) -> None:
        record.device, record.versions, _ = devices[TABLES[record.table].device]
        records[record.table, record.job] = record
        left.discard((record.table, record.job))
        save(args.output, records)
        failed = dict.fromkeys(name for row in record.rows for name in row.failures)
        print(
            f"{time.monotonic() - start:.0f} s, {len(left)} left: {record.table}, {record.job}: "
            f"{record.state} in {record.seconds:.0f} s{''.join(f', but {n}' for n in failed)}",
            file=sys.stderr,
        )

    args.output.mkdir(parents=True, exist_ok=True)
    limits = choose_limits(args.workers, devices.get("gpu"))
    settings = Settings(args.without, args.tuning and str(args.tuning.resolve()))
    scheduler = Scheduler(limits, settings, args.output / "log.txt", keep)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        scheduler.run(tasks, start + 60 * args.minutes)
    return len(left)


def draw(output: Path, records: Sequence[Record]) -> None:
    if not find_spec("matplotlib"):
        print("The plots need matplotlib. With it, --report draws them.", file=sys.stderr)
        return
    import plots

    plots.draw_headline(records, output / "headline.png")
    plots.draw_softmax(records, output / "softmax.png")


def main() -> None:
    args = parse_arguments()
    path = args.output / "results.json"
    try:
        saved = results.load(path) if path.exists() else []
    except (ValueError, TypeError, KeyError) as error:
        raise SystemExit(f"error: {path} does not hold results of this program: {error}") from None
    records = {(each.table, each.job): each for each in saved}
    left = 0 if args.report else measure(args, records)
    save(args.output, records)
    draw(args.output, list(records.values()))
    print(f"The report is {args.output / 'report.md'}")
    wrong = [each for each in records.values() if each.table in args.tables and each.has_error]
    errors = [f"error: these jobs failed:\n{''.join(list_failures(wrong))}"] * bool(wrong)
    errors += [f"error: cut off with {left} jobs left; call again to run them"] * bool(left)
    if errors:
        raise SystemExit("".join(errors).rstrip())


if __name__ == "__main__":
    main()
