# RUN: %python %s

# What only a small device shows: running out of room, and out of grid.

import subprocess

from harness import assert_fails, in_parallel, run, run_tests
from kinds import get_attribute
from programs import CHECKED, PROGRAMS, instantiate


def test_a_device_without_room_takes_the_next_schedule():
    for kind in ("cluster", "workspace"):
        both = f"[{get_attribute(kind)}, {get_attribute('streamed')}]"
        source, inputs = instantiate(PROGRAMS["softmax"], (2, 5501, 1), "f32", both)
        for blocks, taken in [(8, "streamed"), (40, kind)]:
            room = f"--internal-resident-blocks={blocks}"
            printed = run(source, inputs, "--explain", room, device="emulator").printed
            assert get_attribute(taken) in printed, printed


def test_a_device_without_room_for_a_portable_cluster():
    """The compiler's own choices, for each family and for static and dynamic sizes."""

    def check(case):
        name, dynamic = case
        source, inputs = instantiate(PROGRAMS[name], (2, 70000, 1), "f32", dynamic=dynamic)
        for blocks in (2, 40):
            flags = ["--explain", f"--internal-resident-blocks={blocks}"]
            results = len(PROGRAMS[name].outputs)
            printed = run(source, inputs, *flags, results=results, device="emulator").printed
            assert ("clusters" in printed) == (blocks == 40), printed

    in_parallel(check, [("softmax", False), ("softmax", True), ("top_k", False)])


def lower_for_a_small_grid(source):
    passes = ["softmax-opt", "--softmax-stabilize", "--softmax-fuse-online"]
    passes.append("--softmax-to-gpu=internal-max-grid=35")
    return subprocess.check_output(passes, input=source, text=True)


def test_more_blocks_than_a_grid_holds():
    source, inputs = instantiate(PROGRAMS["softmax"], (7, 5501, 1), "f32", get_attribute("cluster"))
    lowered = lower_for_a_small_grid(source)
    sliced = run(lowered, inputs, "--explain", device="emulator", check=False)
    assert [sliced.printed.count(f": {n} blocks") for n in (33, 11)] == [2, 1], sliced.printed
    assert (sliced[0] == run(source, inputs, device="emulator")[0]).all()


def test_each_slice_of_a_grid_checks_its_labels():
    source, (x, labels) = instantiate(CHECKED, (100, 9, 1), "f32", get_attribute("streamed"))
    lowered, options = lower_for_a_small_grid(source), {"device": "emulator", "check": False}
    labels[:] = 0
    printed = run(lowered, [x, labels], "--explain", **options).printed
    assert [printed.count(f": {n} blocks") for n in (18, 16)] == [5, 1], printed
    labels[-1] = 9
    assert_fails("label out of range: 9 is", run, lowered, [x, labels], **options)


run_tests(globals())
