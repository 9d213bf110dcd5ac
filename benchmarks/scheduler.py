"""Runs jobs side by side in worker processes, and stops all the others while one of them times.

Nearly all of a job is compiling, which takes one core. While a worker is in `jobs.alone()`, the
others and their compilers are stopped by SIGSTOP, so that both the GPU and the host are quiet.
"""

import contextlib
import math
import os
import re
import signal
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from multiprocessing.context import ForkContext, SpawnContext
from pathlib import Path

from jobs import Job, Settings, serve
from results import PEERS, Record, Row

# A worker's start costs seconds, so a table gets one for at least this much waiting work.
SECONDS_FOR_A_WORKER = 20
NO_MEMORY = re.compile("out of memory|RESOURCE_EXHAUSTED|ALLOC_FAILED", re.IGNORECASE)


@dataclass(eq=False)
class Task:
    """A job, and the record that gets its outcome."""

    job: Job
    record: Record
    # The function that lists its table's jobs, as "module:name".
    source: str
    # Whether it waits until nothing else runs, and keeps it so.
    is_solo: bool = False
    # Whether its worker is a new process, and not a fork of this one.
    is_fresh: bool = False
    broken: dict[str, str] = field(default_factory=dict)
    has_lacked_memory: bool = False

    @property
    def group(self) -> tuple[str, str]:
        """A worker runs the tasks of one group."""
        return self.source, self.job.peer


@dataclass(frozen=True)
class Limits:
    workers: int
    # For the sum of `Job.gibibytes`. A job that needs more than this still runs.
    gibibytes: float = math.inf
    # For a job, not counting the time that it is stopped, and for one timing.
    seconds: float = 420
    seconds_alone: float = 180


def signal_sessions(leaders: Collection[int], number: int) -> None:
    """A process group would not do: ninja gives each compiler one of its own."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            if pid in leaders or os.getsid(pid) in leaders:
                os.kill(pid, number)


class Worker:
    def __init__(self, task: Task, settings: Settings, log: Path) -> None:
        # A fork keeps what this process has imported. So this process must never start CUDA.
        context = SpawnContext() if task.is_fresh else ForkContext()
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, task.source, settings, log))
        self.process.start()
        theirs.close()
        self.pid = self.process.pid or -1
        self.begin(task)

    def begin(self, task: Task) -> None:
        self.task, self.contender = task, ""
        # `started` moves on by the time that the worker is stopped.
        self.started, self.seconds_alone = time.monotonic(), 0.0
        self.send((task.job.name, task.broken))

    def send(self, message: object) -> None:
        # The next read finds that it has died.
        with contextlib.suppress(ConnectionError):
            self.pipe.send(message)


class Scheduler:
    """Tasks start in their order, as far as memory allows. `on_end` is told of each outcome."""

    def __init__(
        self, limits: Limits, settings: Settings, log: Path, on_end: Callable[[Record], None]
    ) -> None:
        self.limits, self.settings, self.log, self.on_end = limits, settings, log, on_end
        self.waiting: list[Task] = []
        self.workers: list[Worker] = []
        self.holder: Worker | None = None
        self.held_since = 0.0

    def run(self, tasks: Iterable[Task], deadline: float = math.inf) -> None:
        """Returns early at `deadline`, which is by `time.monotonic`."""
        self.waiting = list(tasks)
        try:
            while (self.waiting or self.workers) and time.monotonic() < deadline:
                if not self.holder:
                    self.add_workers()
                self.listen([self.holder] if self.holder else list(self.workers))
        finally:
            self.dismiss(list(self.workers))

    def list_ready(self, others: Sequence[Worker]) -> list[Task]:
        """What may start beside `others`. No task takes memory that an earlier one waits for."""
        if any(each.task.is_solo for each in others):
            return []
        taken = sum(each.task.job.gibibytes for each in others)
        ready, is_full = [], False
        for task in self.waiting:
            if needed := task.job.gibibytes:
                is_full |= taken > 0 and taken + needed > self.limits.gibibytes
            if not (needed and is_full) and not (task.is_solo and others):
                ready.append(task)
        return ready

    def deserves_worker(self, task: Task) -> bool:
        count = sum(each.task.group == task.group for each in self.workers)
        seconds = sum(each.job.seconds for each in self.waiting if each.group == task.group)
        return seconds >= count * SECONDS_FOR_A_WORKER or task.job.seconds >= SECONDS_FOR_A_WORKER

    def add_workers(self) -> None:
        while len(self.workers) < self.limits.workers:
            task = next(filter(self.deserves_worker, self.list_ready(self.workers)), None)
            if task is None:
                return
            self.waiting.remove(task)
            self.workers.append(Worker(task, self.settings, self.log))

    def listen(self, running: Sequence[Worker]) -> None:
        """Deals with one event, since that may stop the other workers."""
        ready = wait([each.pipe for each in running], timeout=0.2)
        now = time.monotonic()
        for worker in running:
            if worker.pipe in ready:
                return self.receive(worker)
            if now - worker.started > self.limits.seconds:
                return self.fail(worker, f"no result in {self.limits.seconds:g} s")
            is_limited = worker is self.holder and not worker.task.is_solo
            if is_limited and now - self.held_since > self.limits.seconds_alone:
                return self.fail(worker, f"no end of timing in {self.limits.seconds_alone:g} s")

    def receive(self, worker: Worker) -> None:
        try:
            kind, content = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(5)
            kind, content = "broken", f"its process ended with status {worker.process.exitcode}"
        match kind:
            case "contender":
                worker.contender = content
            case "hold":
                self.holder, self.held_since = worker, time.monotonic()
                # The second round finds the processes that were started during the first.
                for _ in range(2):
                    self.signal_others(signal.SIGSTOP)
                worker.send("go")
            case "release":
                self.release()
            case "broken":
                self.fail(worker, content)
            case "done":
                self.end(worker, "done", "", content)
                self.continue_or_dismiss(worker)

    def signal_others(self, number: int) -> None:
        signal_sessions({each.pid for each in self.workers if each is not self.holder}, number)

    def release(self) -> None:
        self.signal_others(signal.SIGCONT)
        held = time.monotonic() - self.held_since
        for worker in self.workers:
            if worker is self.holder:
                worker.seconds_alone += held
            else:
                worker.started += held
        self.holder = None

    def continue_or_dismiss(self, worker: Worker) -> None:
        ready = self.list_ready([each for each in self.workers if each is not worker])
        task = next((each for each in ready if each.group == worker.task.group), None)
        if task is None:
            return self.dismiss([worker])
        self.waiting.remove(task)
        worker.begin(task)

    def dismiss(self, workers: Sequence[Worker]) -> None:
        """Waits, so that their GPU memory is free before anything else is timed."""
        signal_sessions({each.pid for each in workers}, signal.SIGKILL)
        for worker in workers:
            worker.process.join(10)
            worker.pipe.close()
            self.workers.remove(worker)

    def fail(self, worker: Worker, reason: str) -> None:
        """If a peer is to blame, the job starts again without it."""
        self.dismiss([worker])
        if worker is self.holder:
            self.release()
        if worker.contender in PEERS:
            worker.task.broken[worker.contender] = reason
            self.waiting.insert(0, worker.task)
        else:
            self.end(worker, "failed", reason, [])

    def end(self, worker: Worker, state: str, reason: str, rows: list[Row]) -> None:
        """A job that lacked memory gets a second try, with more."""
        task, record = worker.task, worker.task.record
        record.state, record.reason, record.rows = state, reason, rows
        record.seconds = time.monotonic() - worker.started
        record.seconds_alone = worker.seconds_alone
        self.on_end(record)
        reasons = [reason, *(text for row in rows for text in row.failures.values())]
        if any(map(NO_MEMORY.search, reasons)) and not task.has_lacked_memory:
            job = replace(task.job, gibibytes=2 * task.job.gibibytes + 8)
            self.waiting.insert(0, replace(task, job=job, broken={}, has_lacked_memory=True))
