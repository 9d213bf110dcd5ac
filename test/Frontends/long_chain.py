# RUN: %python %s

# No pass recurses along a chain of ops.

import resource
import subprocess

from spelled import Program

LENGTH = 100000
PASSES = ["raise", "decompose", "stabilize", "fuse-online", "schedule"]

program = Program(i=8, j=64)
x = program.argument("ij")
for _ in range(LENGTH):
    x = program.define(f"math.tanh {x.name} : {{t}}", x.dims, x.dtype)
source = program.finish(program.softmax(x, "j", maximum=""))

resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
command = ["softmax-opt", *(f"--softmax-{name}" for name in PASSES)]
text = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
assert text.count("softmax.rows") == text.count("softmax.online_sum") == 1
assert text.count("math.tanh") == LENGTH
