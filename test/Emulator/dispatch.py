# RUN: %python %s

# What only a small device shows: running out of room, and out of grid.

import subprocess

from harness import in_parallel, run, run_tests
from kinds import get_attribute
from programs import PROGRAMS, instantiate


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


def test_more_blocks_than_a_grid_holds():
    source, inputs = instantiate(PROGRAMS["softmax"], (7, 5501, 1), "f32", get_attribute("cluster"))
    passes = ["softmax-opt", "--softmax-stabilize", "--softmax-fuse-online"]
    passes.append("--softmax-to-gpu=internal-max-grid=35")
    lowered = subprocess.run(passes, input=source, stdout=subprocess.PIPE, text=True, check=True)
    sliced = run(lowered.stdout, inputs, "--explain", device="emulator", check=False)
    assert [sliced.printed.count(f": {n} blocks") for n in (33, 11)] == [2, 1], sliced.printed
    assert (sliced[0] == run(source, inputs, device="emulator")[0]).all()


run_tests(globals())
