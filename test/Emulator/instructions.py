# RUN: %python %s

# Small kernels with the instructions for tiles. Each is right as written, and the emulator must
# catch every fault that is planted in it.

import numpy as np
from harness import run_tests
from kernels import GLOBAL, INPUT, SHARED, run_module, write_module

X = INPUT.astype("f8")
SUMS = "!llvm.struct<(f32, f32, f32, f32)>"
FLOATS = "f32, f32, f32, f32"
TIED = "=f,=f,=f,=f,0,1,2,3"


def emulate(module, *edits):
    return run_module(module, *edits, device="emulator")


def expect_faults(module, faults):
    """Each fault is the message, and then the edits that plant it."""
    for message, *edits in faults:
        printed = "no fault"
        try:
            emulate(module, *edits)
        except AssertionError as error:
            printed = str(error).partition("error: ")[2] or error
        assert message in str(printed), f"{edits}: expected '{message}', but found: {printed}"


def unpack(name, struct=SUMS):
    return "\n".join(f"%{name}{n} = llvm.extractvalue %{name}[{n}] : {struct}" for n in range(4))


def each(name):
    return ", ".join(f"%{name}{n}" for n in range(4))


def store(name, row):
    return "\n".join(
        f"""%to{n} = llvm.getelementptr %y[{row}, {n}]
            : ({GLOBAL}, i32) -> {GLOBAL}, !llvm.array<4 x f32>
        llvm.store %{name}{n}, %to{n} : f32, {GLOBAL}"""
        for n in range(4)
    )


def by_thread(sums):
    """Rows of 8 sums, as the threads hold them."""
    return sums.reshape(-1, 2, 8, 4, 2).transpose(0, 2, 3, 1, 4).reshape(-1, 4)


# Lane i copies the first 6 elements of row i, and points to the row of lane i ^ 1.
WORDS = "!llvm.struct<(i32, i32, i32, i32)>"
LOAD = f"""%m = nvvm.ldmatrix %row {{num = 4 : i32, layout = #nvvm.mma_layout<row>,
    eltType = #nvvm.ld_st_matrix_elt_type<b16>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>}}
    : ({SHARED}) -> {WORDS}"""
COPY = f"nvvm.cp.async.shared.global %own, %from, 16, cache = cg, %c12 : {SHARED}, {GLOBAL}, i32"
PAIRS = "\n".join(f"%h{n} = llvm.bitcast %m{n} : i32 to vector<2xf16>" for n in range(4))
WARP = write_module(
    f"""%from = llvm.getelementptr %x[%t] : ({GLOBAL}, i32) -> {GLOBAL}, !llvm.array<64 x f16>
    %own = llvm.getelementptr %s0[%t] : ({SHARED}, i32) -> {SHARED}, !llvm.array<8 x f16>
    %peer = arith.xori %t, %c1 : i32
    %row = llvm.getelementptr %s0[%peer] : ({SHARED}, i32) -> {SHARED}, vector<8xf16>
    {COPY}
    nvvm.cp.async.commit.group
    nvvm.cp.async.wait.group 0
    gpu.barrier
    {LOAD}
    {unpack("m", WORDS)}
    {PAIRS}
    %zero = arith.constant 0.0 : f32
    %d = nvvm.mma.sync A[{each("h")}] B[%h0, %h1] C[%zero, %zero, %zero, %zero]
        {{layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,
        shape = #nvvm.shape<m = 16, n = 8, k = 16>}} : (vector<2xf16>, vector<2xf16>, f32) -> {SUMS}
    {unpack("d")}
    {store("d", "%t")}
    // end""",
    threads=32,
    chip="sm_80",
)


def test_a_warp_multiplies():
    rows = (X[np.arange(32) ^ 1, :8] * (np.arange(8) < 6)).reshape(4, 8, 8)
    plain = ("gpu.barrier", "nvvm.bar.warp.sync %cm1 : i32")
    transposed = (f"{LOAD}", LOAD.replace("<row>", "<col>"))
    for (a, b, c, d), edits in [(rows, plain), (rows.transpose(0, 2, 1), transposed)]:
        exact = np.block([[a, c], [b, d]]) @ np.hstack([a, b]).T
        assert (emulate(WARP, *edits)[:32] == by_thread(exact)).all()


def test_faults_of_a_warp():
    in_flight = "no wait lies between this load at address"
    vote = "%any = nvvm.vote.sync any %cm1, %first -> i1"
    expect_faults(
        WARP,
        [
            (in_flight, "wait.group 0", "wait.group 1"),
            (in_flight, "nvvm.cp.async.commit.group", ""),
            ("race in shared memory", "gpu.barrier", ""),
            ("race in shared memory", "gpu.barrier", vote),
            ("no wait lies between this copy", COPY, f"{COPY}\n{COPY}"),
            ("race in shared memory", "// end", COPY),
            ("exits with a copy in flight", "// end", f"gpu.barrier\n{COPY}"),
            ("out-of-bounds load of 12 bytes", "<64 x f16>", "<256 x f16>"),
            ("misaligned load", "<64 x f16>", "<60 x f16>"),
            ("misaligned copy", "<8 x f16>", "<12 x f16>"),
            ("a copy of at most 16 bytes, but found 20", "%c12", "%c20"),
            ("of dynamic shared memory, which has 496 bytes", "%c8208", "%c496"),
            ("at most 101376 bytes of dynamic shared memory", "%c8208", "%c101377"),
            ("before any thread has stored", "%s0[%peer]", "%s16[%peer]"),
            ("waits for it at a", LOAD, f"scf.if %first {{ {vote} }}\n{LOAD}"),
            ("deadlock", "// end", f"scf.if %first {{ {vote} }}"),
            ("does not exist on sm_80", "// end", "nvvm.griddepcontrol wait"),
        ],
    )


def wait_for(barrier, parity):
    return f"""scf.while : () -> () {{
      %ended = nvvm.mbarrier.try_wait {barrier}, {parity} : {SHARED}, i32 -> i1
      %true = arith.constant true
      %open = arith.xori %ended, %true : i1
      scf.condition(%open)
    }} do {{ scf.yield }}"""


def assemble(name, text, constraints, operands, types):
    call = f'llvm.inline_asm has_side_effects "wgmma.{text};", "{constraints}" {operands}'
    return f"%{name} = {call} : ({types}) -> {SUMS}\n{unpack(name)}"


# The first warpgroup copies the input to one stage twice, the first time from two rows before its
# start. The second multiplies the first copy with a part of itself, and adds the same again.
FULL, EMPTY = "%s8192", "%s8200"
FILL = f"""nvvm.mbarrier.arrive.expect_tx {FULL}, %c8192 : {SHARED}, i32
    nvvm.cp.async.bulk.tensor.shared.cluster.global %stage, %map, {FULL}, box[%c0, %cm2]
        : !llvm.ptr<7>, !llvm.ptr"""
PRODUCT = "mma_async.sync.aligned.m64n8k16.f32.f16.f16 {$0, $1, $2, $3}, $4, $5"
FENCE, COMMIT = "nvvm.wgmma.fence.aligned", "nvvm.wgmma.commit.group.sync.aligned"
FIRST = assemble("a", f"{PRODUCT}, 0, 1, 1, 0, 0", "=f,=f,=f,=f,l,l", "%left, %right", "i64, i64")
SECOND = assemble(
    "b",
    f"{PRODUCT}, 1, 1, 1, 0, 0",
    "=f,=f,=f,=f,l,l,0,1,2,3",
    f"%left, %right, {each('a')}",
    f"i64, i64, {FLOATS}",
)
WAIT = assemble("d", "wait_group.sync.aligned 0", TIED, each("b"), FLOATS)
RELEASE = f"nvvm.mbarrier.arrive {EMPTY} : {SHARED}"
LAYOUT = f"%w{1 << 62 | 64 << 32}"
PIPELINE = write_module(
    f"""scf.if %first {{
      nvvm.mbarrier.init {FULL}, %c1 : {SHARED}, i32
      nvvm.mbarrier.init {EMPTY}, %c128 : {SHARED}, i32
      nvvm.fence.mbarrier.init
    }}
    gpu.barrier
    %produces = arith.cmpi ult, %t, %c128 : i32
    scf.if %produces {{
      nvvm.setmaxregister decrease 24
      scf.if %first {{
        %stage = llvm.addrspacecast %s0 : {SHARED} to !llvm.ptr<7>
        {FILL}
        {wait_for(EMPTY, "%c0")}
        {FILL}
      }}
    }} else {{
      nvvm.setmaxregister increase 232
      %address = llvm.ptrtoint %s0 : {SHARED} to i64
      %start = arith.divui %address, %w16 : i64
      %left = arith.ori %start, {LAYOUT} : i64
      %right = arith.addi %left, %w64 : i64
      {wait_for(FULL, "%c0")}
      {FENCE}
      {FIRST}
      {SECOND}
      {COMMIT}
      {WAIT}
      {RELEASE}
      %member = arith.subi %t, %c128 : i32
      {store("d", "%member")}
      {wait_for(FULL, "%c1")}
      // end
    }}""",
    threads=256,
)
STAGE = np.vstack([np.zeros((2, 64)), X[:62]])


def test_a_warpgroup_multiplies():
    assert (emulate(PIPELINE) == by_thread(2 * STAGE[:, :16] @ STAGE[8:16, :16].T)).all()
    transposed = ("1, 1, 0, 0;", "1, 1, 1, 1;") * 2
    assert (emulate(PIPELINE, *transposed) == by_thread(2 * STAGE[:16].T @ STAGE[8:24, :8])).all()
    # Eight columns and two rows lie past the tensor's end, and the products start 96 bytes in.
    edits = ("[%c0, %cm2]", "[%c8, %c2]", "%start, %w", "%further, %w")
    edits += ("%left =", "%further = arith.addi %start, %w6 : i64\n%left =")
    stage = np.pad(X[2:, 56:], [(0, 2), (0, 8)])
    assert (emulate(PIPELINE, *edits) == by_thread(2 * stage @ stage[8:16].T)).all()


def test_faults_of_barriers_in_memory():
    spoil = f"llvm.store %c0, {FULL} : i32, {SHARED}"
    released_early = (f"{EMPTY}, %c128", f"{EMPTY}, %c1", RELEASE, "")
    released_early += (COMMIT, f"{COMMIT}\n{by_one(RELEASE)}\n{wait_for(FULL, '%c1')}")
    expect_faults(
        PIPELINE,
        [
            ("race in shared memory", wait_for(FULL, "%c0"), ""),
            ("race in shared memory", wait_for(FULL, "%c0"), wait_for(FULL, "%c1")),
            ("race in shared memory", wait_for(FULL, "%c0"), try_once(FULL)),
            ("already has its 1 arrivals", wait_for(EMPTY, "%c0"), "", FILL, f"{FILL}\n{FILL}"),
            ("between this copy at address 1024 and a product", *released_early),
            ("lacks 1 arrivals and 0 bytes", f"{EMPTY}, %c128", f"{EMPTY}, %c129"),
            ("lacks 0 arrivals and 16 bytes", "%c8192 :", "%c8208 :"),
            ("lacks 0 arrivals and -16 bytes", "%c8192 :", "%c8176 :"),
            ("the block exits with a copy in flight", wait_for(FULL, "%c1"), ""),
            ("no barrier has been initialized", f"init {EMPTY}", "init %s0"),
            ("has been overwritten", "nvvm.fence.mb", f"{spoil}\nnvvm.fence.mb"),
            ("no fence lies between this copy and the init", "nvvm.fence.mbarrier.init", ""),
            ("a barrier for 1 to 1048575 arrivals", f"{FULL}, %c1 :", f"{FULL}, %c0 :"),
            ("a parity of 0 or 1", wait_for(FULL, "%c1"), wait_for(FULL, "%c2")),
        ],
    )


def try_once(barrier):
    return f"%tried = nvvm.mbarrier.try_wait {barrier}, %c0 : {SHARED}, i32 -> i1"


def by_one(line):
    return f"%leads = arith.cmpi eq, %t, %c128 : i32\nscf.if %leads {{ {line} }}"


def test_faults_of_tensor_copies():
    expect_faults(
        PIPELINE,
        [
            ("tensor map 0: expected strides that are multiples of 16", "[%w128]", "[%w120]"),
            ("tensor map 0: expected sizes of 1 to 2^32", "[%w64, %w64]", "[%w64, %w0]"),
            ("tensor map 0: expected a box of 1 to 256 rows", "rows 64", "rows 257"),
            ("tensor map 0: expected an address", "%from[", "%w8["),
            ("out-of-bounds load of 128 bytes at offset 8208 of input 0", "[%w128]", "[%w144]"),
            ("expected 2 coordinates", "%cm2]", "%cm2, %c0]"),
            ("misaligned copy: a box that starts at element 4", "box[%c0", "box[%c4"),
            ("misaligned copy: 8192 bytes", "addrspacecast %s0", "addrspacecast %s16"),
            ("out-of-bounds copy", "addrspacecast %s0", "addrspacecast %s128"),
            ("not a parameter of the kernel", "tensor_maps = 1", "tensor_maps = 0"),
            ("at most 232448 bytes of dynamic shared memory", "size %c8208", "size %c232449"),
        ],
    )


def test_faults_of_products():
    early = assemble("e", "wait_group.sync.aligned 0", TIED, each("a"), FLOATS)
    early = f"{COMMIT}\n{early}\n%e4 = arith.negf %e0 : f32"
    rewritten = SECOND.replace(each("a"), "%e4, %e1, %e2, %e3")
    anew = FIRST.replace("%a", "%z")
    spoil = by_one(f"llvm.store %c0, %s0 : i32, {SHARED}")
    meet = named("sync", "%c1", "%c128")
    own = ("%left =", "%own = arith.extui %t : i32 to i64\n%left =")
    expect_faults(
        PIPELINE,
        [
            ("no fence comes before the first product", FENCE, ""),
            ("no fence lies between a product and the fneg", SECOND, f"{early}\n{rewritten}"),
            ("no fence lies between a wait and the next new product", "// end", anew),
            ("no wait lies between a product and the store", "llvm.store %d0", "llvm.store %b0"),
            ("still in flight after a wait for all but 1", "aligned 0;", "aligned 1;"),
            ("still in flight after a wait for all but 0", COMMIT, ""),
            ("exits with a product in flight", "// end", f"{FENCE}\n{anew}"),
            ("not those of one product, in their order", "%a0, %a1", "%a1, %a0"),
            ("has already taken", f'" {each("b")}', f'" {each("a")}'),
            ("race in shared memory", COMMIT, f"{COMMIT}\n{meet}\n{spoil}"),
            ("no proxy fence", FENCE, f"{spoil}\n{meet}\n{FENCE}"),
            ("a swizzle of 128 bytes", LAYOUT, f"%w{64 << 32}"),
            ("starts 128 bytes into a swizzle", "%left, %w64", "%left, %w8"),
            ("out-of-bounds product", LAYOUT, f"%w{1 << 62 | 1024 << 32}"),
            ("for the right matrix of a product", "%left, %w64", "%left, %own", *own),
            ("is not emulated", "m64n8k16", "m64n16k16"),
            ("waits at a request for registers for ever", "increase 232", "increase 240"),
            ("increases its registers from 128 to 120", "increase 232", "increase 120"),
            ("no bound on threads or registers", "nvvm.maxnreg = 128 : i32,", ""),
        ],
    )
    emulate(PIPELINE, SECOND, f"{early}\n{FENCE}\n{rewritten}")
    fence = "nvvm.fence.proxy {kind = #nvvm.proxy_kind<async>}"
    emulate(PIPELINE, FENCE, f"{spoil}\n{fence}\n{meet}\n{FENCE}")


def named(kind, number, threads):
    name = f"llvm.nvvm.barrier.cta.{kind}.aligned.count"
    return f'llvm.call_intrinsic "{name}"({number}, {threads}) : (i32, i32) -> ()'


# The first warp hands a word to the second, and leaves an arrival pending. The third does nothing.
SIGNAL, AWAIT = named("arrive", "%c1", "%c64"), named("sync", "%c1", "%c64")
HANDOVER = write_module(
    f"""%warp = arith.divui %t, %c32 : i32
    %gives = arith.cmpi eq, %warp, %c0 : i32
    %takes = arith.cmpi eq, %warp, %c1 : i32
    scf.if %gives {{
      %word = arith.constant 7.0 : f32
      scf.if %first {{ llvm.store %word, %s0 : f32, {SHARED} }}
      {SIGNAL}
      {named("arrive", "%c2", "%c64")}
    }}
    scf.if %takes {{
      {AWAIT}
      %word = llvm.load %s0 : {SHARED} -> f32
      llvm.store %word, %y : f32, {GLOBAL}
    }}""",
    threads=96,
)


def test_named_barriers():
    assert emulate(HANDOVER)[0, 0] == 7
    expect_faults(
        HANDOVER,
        [
            ("race in shared memory", AWAIT, SIGNAL),
            ("race in shared memory", SIGNAL, "", "scf.if %first", f"{SIGNAL}\nscf.if %first"),
            ("barrier 3 has 32 of 64 threads", AWAIT, named("sync", "%c3", "%c64")),
            ("threads at barrier 1, but others expect", AWAIT, named("sync", "%c1", "%c96")),
            ("barrier 1 among 48 threads", AWAIT, named("sync", "%c1", "%c48")),
            ("barrier 16 among 64 threads", AWAIT, named("sync", "%c16", "%c64")),
            ("for the number of a barrier", AWAIT, named("sync", "%t", "%c64")),
            ("barrier 0", SIGNAL, "gpu.barrier", AWAIT, named("sync", "%c0", "%c64")),
        ],
    )


run_tests(globals())
