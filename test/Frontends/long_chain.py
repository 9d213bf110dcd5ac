# RUN: %python %s

# No pass recurses along a chain of ops.

import resource
import subprocess

from products import Products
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

# Attention is looked for only so far back from its second product.
for length, count in ((480, 1), (5000, 0)):
    program = Products(i=8, j=64, d=4, e=4)
    x = program.product(program.argument("id"), program.argument("jd"), "ij")
    for _ in range(length):
        x = program.define(f"math.tanh {x.name} : {{t}}", x.dims, x.dtype)
    source = program.finish(program.product(program.softmax(x, "j"), program.argument("je"), "ie"))
    text = subprocess.check_output(command, input=source, text=True)
    assert text.count("softmax.dot") == count
