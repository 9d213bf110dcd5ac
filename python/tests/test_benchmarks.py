"""The benchmarks' scheduler, report and command. No test here times a kernel."""

import os
import subprocess
import sys
import time
from itertools import pairwise

import pytest
from support import ROOT, start_python

sys.path.insert(0, str(ROOT / "benchmarks"))

import jobs
import results
from jobs import Job, Settings
from report import format_report
from results import BEST, Record, Row, Target, WrongResultError
from scheduler import Limits, Scheduler, Task

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
# What the workers of a test run. They inherit it.
JOBS = {}


def list_jobs():
    yield from JOBS.items()


@pytest.fixture
def schedule(tmp_path, monkeypatch):
    """Runs a mapping from jobs to their code, and gives the records by name."""
    # Other tests may have started CUDA in this process, and a fork cannot use it.
    monkeypatch.setitem(sys.modules, "torch", None)

    def run(code, limits, without=(), solo=(), seconds=60):
        JOBS.clear()
        JOBS.update(code)
        source = f"{__name__}:list_jobs"
        tasks = [Task(job, Record("", job.name), source, job.name in solo) for job in code]
        scheduler = Scheduler(limits, Settings(without), tmp_path / "log", lambda _: None)
        scheduler.run(tasks, time.monotonic() + seconds)
        return {task.job.name: task.record for task in tasks}

    return run


def contend(**contenders):
    def measure():
        row = Row("", "case")
        for name, action in contenders.items():
            jobs.record(row, name, action)
        return [row]

    return measure


def fail(error):
    raise error


def test_a_timing_stops_other_workers_and_their_compilers(schedule, tmp_path):
    ticks, finished = tmp_path / "ticks", tmp_path / "finished"
    ticks.touch()

    def compile_long():
        loop = f"until [ -e {finished} ]; do echo >> {ticks}; sleep 0.01; done"
        subprocess.run(["sh", "-c", loop], process_group=0, check=True)
        return []

    def count_ticks():
        while not ticks.stat().st_size:
            time.sleep(0.01)
        with jobs.alone():
            time.sleep(0.2)
            before = ticks.stat().st_size
            time.sleep(2.5)
            count = ticks.stat().st_size - before
        finished.touch()
        return count

    code = {Job("compiles", 30): compile_long, Job("times", 30): contend(ours=count_ticks)}
    records = schedule(code, Limits(2))
    assert records["times"].rows[0].times == {"ours": 0}
    assert records["times"].seconds_alone > 2.5
    assert records["compiles"].state == "done" and records["compiles"].seconds < 2.5


def test_memory_and_solo_jobs_limit_what_runs_together(schedule):
    def span():
        start = time.monotonic()
        time.sleep(0.5)
        return [Row("", "", times={"start": start, "end": time.monotonic()})]

    sizes = {"large": 6, "as large": 6, "too large": 20, "light": 0, "solo": 0}
    code = {Job(name, 30, size): span for name, size in sizes.items()}
    records = schedule(code, Limits(5, gibibytes=10), solo=["solo"])
    spans = {name: each.rows[0].times for name, each in records.items()}
    order = ["large", "as large", "too large", "solo"]
    for first, second in pairwise(order):
        assert spans[first]["end"] <= spans[second]["start"]
    assert spans["light"]["start"] < spans["as large"]["start"]


def test_a_peer_stops_nothing(schedule):
    def hang_alone():
        with jobs.alone():
            time.sleep(100)

    measure = contend(
        fa4=lambda: os._exit(3),
        flex=hang_alone,
        quack=lambda: __import__("no_such_peer"),
        liger=lambda: fail(ValueError("too deep")),
        cudnn=lambda: 1,
        eager=lambda: 3,
        ours=lambda: 2,
    )
    record = schedule({Job("a"): measure}, Limits(1, seconds_alone=0.5), without=["cudnn"])["a"]
    assert record.rows[0].times == {"eager": 3, "ours": 2}
    assert record.rows[0].failures == {
        "fa4": "its process ended with status 3",
        "flex": "no end of timing in 0.5 s",
        "quack": "ModuleNotFoundError: No module named 'no_such_peer'",
        "liger": "ValueError: too deep",
    }
    assert not record.has_error


def test_our_failures_and_wrong_results_are_errors(schedule):
    code = {
        Job("crashes"): contend(ours=lambda: os._exit(3)),
        Job("hangs"): contend(ours=lambda: time.sleep(100)),
        Job("raises"): contend(ours=lambda: fail(ValueError())),
        Job("has no operands"): lambda: fail(ValueError()),
        Job("disagrees"): contend(ours=lambda: 1, fa4=lambda: fail(WrongResultError())),
        Job("works"): contend(ours=lambda: 1),
    }
    records = schedule(code, Limits(1, seconds=2))
    assert [name for name, each in records.items() if not each.has_error] == ["works"]
    assert records["works"].state == "done"


def test_a_job_that_lacks_memory_gets_a_second_try(schedule, tmp_path):
    def allocate():
        (tmp_path / "tried").touch(exist_ok=False)
        raise RuntimeError("CUDA out of memory")

    record = schedule({Job("a"): contend(fa4=allocate)}, Limits(1))["a"]
    assert record.rows[0].failures["fa4"].startswith("FileExistsError")


def test_a_deadline_keeps_what_is_done(schedule):
    code = {Job("short"): contend(ours=lambda: 1), Job("long"): lambda: time.sleep(100)}
    records = schedule(code, Limits(1), seconds=2)
    assert [each.state for each in records.values()] == ["done", "not run"]


def make_records():
    targets = [Target(BEST, 1), Target("fa4", 1), Target(BEST, 1.2, is_mean=True)]
    rows = [
        Row("forward", "ahead", targets, times={"ours": 50, "cudnn": 100}),
        Row("forward", "behind", targets, times={"ours": 200, "cudnn": 300}, most_microseconds=99),
        Row("forward", "behind", times={"fa4": 100}),
    ]
    rows[0].failures["fa4"] = "ModuleNotFoundError: No module named 'flash_attn'"
    common = {"state": "done", "device": "one card", "versions": "PyTorch 9"}
    return [
        *(Record("attention", str(n), n, rows=[row], **common) for n, row in enumerate(rows)),
        Record("attention", "cut off", 3),
    ]


def test_report(tmp_path):
    results.save(tmp_path / "results.json", make_records())
    lines = format_report(results.load(tmp_path / "results.json")).splitlines()
    title = "| Attention, forward |"
    for line in [
        "- On one card: PyTorch 9.",
        "Not run: 1 of 4 jobs.",
        "| Batch, heads, length, head size | ours | cuDNN | FA4 | over the best peer |",
        "| ahead | 50.0 | 100 | not installed | 2.00x |",
        "| behind | 200 | 300 | 100 | 0.50x |",
        f"{title} behind | FA4 | 0.50x |",
        f"{title} 1.00x the best peer | 1 of 2 | behind (0.500x) |  |",
        f"{title} 1.00x FA4 | 0 of 2 | behind (0.500x) | 1 |",
        f"{title} 1.20x the best peer, in the geometric mean | 0 of 1 | 2 cases (1.000x) |  |",
        f"{title} at most 99 us | 0 of 1 | behind (200.0 us) |  |",
    ]:
        assert line in lines
    assert not any(line.startswith(f"{title} ahead") for line in lines)


def run_command(output, *arguments):
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.run(
        [sys.executable, ROOT / "benchmarks/run.py", "-o", output, *arguments],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )


def test_command_skips_the_gpu_and_resumes(tmp_path):
    pytest.importorskip("torch")
    arguments = "sampling", "cpu-rows", "--match", "softmax, 1 x 1024"
    assert (done := run_command(tmp_path, *arguments)).returncode == 0, done.stderr
    report = (tmp_path / "report.md").read_text()
    assert "## Sampling\n\nSkipped: PyTorch finds no CUDA GPU." in report
    assert "| softmax, 1 x 1024, float32 |" in report
    assert run_command(tmp_path, *arguments).returncode == 0
    assert (tmp_path / "report.md").read_text() == report


def test_what_workers_inherit_leaves_cuda_alone():
    pytest.importorskip("torch")
    prelude = "import os, run, torch\n"
    code = "torch._C._cuda_getDeviceCount = lambda: os._exit(1); run.import_shared()"
    process = start_python(code, prelude)
    _, errors = process.communicate()
    assert process.returncode == 0, errors


def test_command_exits_with_our_failure(tmp_path):
    records = make_records()
    records[0].rows[0].failures["ours"] = "WrongResultError: off"
    results.save(tmp_path / "results.json", records)
    done = run_command(tmp_path, "--report")
    assert done.returncode == 1 and "ours on attention, ahead: WrongResultError" in done.stderr


def test_plot_from_the_json(tmp_path):
    pytest.importorskip("matplotlib")
    results.save(tmp_path / "results.json", make_records())
    assert run_command(tmp_path, "--report").returncode == 0
    assert (tmp_path / "headline.png").read_bytes().startswith(b"\x89PNG")
