"""Threads, forks, exits, crashes of the compiler, and other copies of LLVM."""

import importlib.util
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import softmax_mlir
from support import SOFTMAX, draw, expect_close, run_python

UNCACHED = {"SOFTMAX_MLIR_CACHE_DIR": ""}
KEEP_COMPILING = """
import itertools, os, threading, time
from support import SOFTMAX, draw, expect_close
def work():
    for number in itertools.count():
        softmax_mlir.compile(f"{SOFTMAX} // {number}")(draw(256, 1024))
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""


def test_threads_share_a_first_call():
    def work(rows):
        x = draw(rows, 2, 1, 100)
        expect_close("softmax", x, -1, softmax_mlir.softmax(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 200)))


def test_other_threads_run_meanwhile():
    function, x = softmax_mlir.compile(SOFTMAX + "// unseen"), draw(2048, 2048)
    # With so long an interval, the GIL changes hands only when it is released.
    interval, steps, done = sys.getswitchinterval(), [], threading.Event()

    def count():
        while not done.wait(1e-4):
            steps.append(None)

    sys.setswitchinterval(100)
    thread = threading.Thread(target=count)
    thread.start()
    try:
        function(x[:0])
        while_compiling = len(steps)
        for _ in range(20):
            function(x, out=x)
        assert len(steps) > while_compiling > 5
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()


def test_exit_under_a_daemon_thread():
    run_python(KEEP_COMPILING, **UNCACHED)


def test_fork_beside_a_compiling_thread():
    fork = """
x = draw(256, 1024)
softmax_mlir.softmax(x)
for _ in range(3):
    if (child := os.fork()) == 0:
        for op in ("softmax", "logsumexp"):
            expect_close(op, x, -1, getattr(softmax_mlir, op)(x))
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    run_python(KEEP_COMPILING + fork, PYTHONWARNINGS="ignore::DeprecationWarning", **UNCACHED)


def test_importing_leaves_cuda_to_a_forked_child():
    pytest.importorskip("torch")
    code = """
    import os, torch, unittest.mock
    with unittest.mock.patch("torch.cuda.is_available", wraps=torch.cuda.is_available) as spy:
        import softmax_mlir.torch
    assert not spy.called
    if (child := os.fork()) == 0:
        x = torch.zeros(4, device="cuda" if torch.cuda.is_available() else "cpu")
        os._exit(softmax_mlir.torch.softmax(x, 0).tolist() != [0.25] * 4)
    assert os.waitpid(child, 0)[1] == 0
    """
    run_python(code, PYTHONWARNINGS="ignore::DeprecationWarning")


def test_exit_handlers_can_compile_and_wait_for_a_thread_that_does():
    code = """
import atexit, threading
leaving = threading.Event()
def work():
    leaving.wait()
    print(softmax_mlir.softmax(np.zeros(2, "f4")))
worker = threading.Thread(target=work, daemon=True)
atexit.register(lambda: (leaving.set(), worker.join(), print(softmax_mlir.softmax(np.zeros(2)))))
# Handlers run last to first, so this one runs after any of the package's.
import numpy as np, softmax_mlir
worker.start()
"""
    assert run_python(code, prelude="", **UNCACHED) == 2 * "[0.5 0.5]\n"


def test_first_call_after_the_main_thread_has_ended():
    code = """
    import threading
    def work():
        threading.main_thread().join()
        print(softmax_mlir.softmax(np.zeros((1000, 1000))).sum().round())
    threading.Thread(target=work).start()
    """
    assert run_python(code, **UNCACHED) == "1000.0\n"


def test_compiling_in_a_finalizer_beside_a_stopped_daemon():
    code = """
class Late:
    def __del__(self, softmax=softmax_mlir.softmax, x=np.zeros(2, "f2"), write=os.write):
        write(1, b"%g" % softmax(x)[0])
# The daemon keeps this module's globals alive, but the table of modules is emptied.
import sys
sys.modules["late"] = Late()
"""
    assert run_python(KEEP_COMPILING + code, **UNCACHED) == "0.5"


WATCH_SIGNALS = """
import threading
def list_handled():
    return next(line for line in open("/proc/self/status") if line.startswith("SigCgt"))
work = threading.Thread(target=softmax_mlir.softmax, args=[np.zeros((2, 3), "f4")])
# The C library takes a signal for itself with the first thread.
threading.Thread(target=int).start()
before, seen = list_handled(), set()
work.start()
while work.is_alive():
    seen.add(list_handled())
print(seen != {before}, list_handled() != before)
"""


@pytest.mark.parametrize("asked", [False, True])
def test_signals_are_handled_only_if_asked_and_only_while_compiling(asked, tmp_path):
    environment = {"SOFTMAX_MLIR_CACHE_DIR": tmp_path} | {"SOFTMAX_MLIR_RECOVER": int(asked)}
    assert run_python(WATCH_SIGNALS, **environment) == f"{asked} False\n"


def test_a_fatal_error_of_llvm_is_an_exception():
    # Bytecode whose first section claims 2^40 strings, and whose other four are empty.
    strings = b"\0\x13\0" + (1 << 40).to_bytes(8, "little")
    source = b"ML\xefR\1\0" + strings + b"\1\1\2\1\3\1\4\1"
    code = f"""
    try:
        softmax_mlir.compile({source!r})
    except ValueError as error:
        print(error)
    print(softmax_mlir.softmax(np.zeros(2, "f4")))
    """
    error, result = run_python(code, **UNCACHED).splitlines()
    assert error.startswith("the compiler crashed on this source: SmallVector unable to grow")
    assert result == "[0.5 0.5]"


def test_the_compiler_has_a_stack_of_its_own():
    code = """
    import threading
    from support import SOFTMAX
    deep = "#a = affine_map<(i) -> (" + "-" * 4000 + "i)>\\n" + SOFTMAX
    threading.stack_size(256 << 10)
    x = np.zeros((1, 2), "f4")
    threading.Thread(target=lambda: print(softmax_mlir.compile(deep)(x))).start()
    """
    assert run_python(code, **UNCACHED) == "[[0.5 0.5]]\n"


@pytest.mark.parametrize("piece", ["-", "- // \n", "i * ", "(i + i) + ", "i mod 2 + "])
def test_source_that_would_overflow_the_stack_is_refused(piece):
    with pytest.raises(ValueError, match="an expression has more than 4096 operators"):
        softmax_mlir.compile("#a = affine_map<(i) -> (" + piece * 1000000)


@pytest.mark.parametrize(
    ("package", "use"),
    [
        ("triton", "import triton._C.libtriton as t; t.llvm.init_targets(); t.ir.context()"),
        ("jax", "import jax; jax.jit(jax.nn.softmax)(np.zeros(2)).block_until_ready()"),
    ],
    ids=["triton", "jax"],
)
def test_beside_another_llvm(package, use):
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}")
    before, after = (f"print(softmax_mlir.softmax(np.zeros(2, '{t}')))" for t in ("f4", "f8"))

    assert (
        run_python(f"{before}\n{use}\n{after}", JAX_PLATFORMS="cpu", **UNCACHED)
        == 2 * "[0.5 0.5]\n"
    )


def test_pytorch_is_not_imported():
    run_python("import sys; softmax_mlir.softmax(np.zeros(2)); assert 'torch' not in sys.modules")


def test_integer_division_does_not_trap():
    code = """
    x, y = np.array([1, -(2**31), 7], "i4"), np.array([0, -1, 2], "i4")
    for op in ("divsi", "remsi", "divui", "remui"):
        divide = softmax_mlir.compile(f'''
            func.func @f(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {{
              %z = arith.{op} %x, %y : tensor<?xi32>
              return %z : tensor<?xi32>
            }}''')
        print(*divide(x[1:], y[1:]))
        try:
            divide(x, y)
        except (ValueError, IndexError) as error:
            print("division by 0" in str(error))
    """
    results = ["-2147483648 3", "0 1", "0 3", "-2147483648 1"]
    assert run_python(code).splitlines() == [line for each in results for line in (each, "True")]
