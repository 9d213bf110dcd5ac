"""The cpu device beside PyTorch's OpenMP threads."""

import os
import subprocess
import sys

import pytest

# Needs a process in which nothing has used threads yet.
SCRIPT = """
import os, signal, sys
import numpy as np, torch

signal.alarm(100)
torch.set_num_threads(3)
torch.ones(1 << 20).sum()
x = np.random.default_rng(0).normal(size=(256, 1024)).astype("f4")

def run():
    import softmax_mlir
    y = softmax_mlir.softmax(x)
    assert np.allclose(y.sum(1), 1)
    names = [open(f"/proc/self/task/{n}/comm").read() for n in os.listdir("/proc/self/task")]
    return y, names.count("softmax\\n")

def in_child(work):
    if os.fork() == 0:
        signal.alarm(50)
        os._exit(0 if work() else 1)
    assert os.wait()[1] == 0

# PyTorch's threads are gone in a child, whether or not the package was loaded before.
in_child(run)
y, workers = run()
assert workers == 0, "it has started threads beside PyTorch's"
in_child(lambda: np.array_equal(run()[0], y))

# As a DataLoader's worker does.
torch.set_num_threads(1)
assert np.array_equal(run()[0], y)
in_child(lambda: run()[1] == 0)
"""


def test_shares_pytorchs_threads_but_not_after_a_fork():
    pytest.importorskip("torch")
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
