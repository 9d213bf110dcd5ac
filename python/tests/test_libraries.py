"""The tensors of libraries other than NumPy."""

import importlib
import threading

import numpy as np
import pytest
import softmax_mlir
from support import SOFTMAX, capture, draw, expect_close


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cuda(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.cuda


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


@pytest.mark.parametrize("op", ["softmax", "logsumexp"])
@pytest.mark.parametrize("shape", [(), (0, 5), (7, 50), (2, 300000)], ids=str)
def test_torch(torch, device, op, shape):
    x = draw(*shape)
    result = getattr(softmax_mlir, op)(torch.from_numpy(x).to(device))
    assert type(result) is torch.Tensor and result.device.type == device
    expect_close(op, x, -1 if shape else None, result.cpu().numpy())


def test_torch_bfloat16_view(torch, device):
    x = torch.randn(9, 33, device=device).bfloat16().T[1:]
    torch.testing.assert_close(softmax_mlir.log_softmax(x), x.float().log_softmax(-1).bfloat16())


def test_torch_autograd_is_never_silently_wrong(torch, device):
    x = torch.randn(2, 3, device=device, requires_grad=True)
    with pytest.raises(ValueError, match=r"^x: it requires a gradient"):
        softmax_mlir.softmax(x)
    with torch.no_grad():
        saved = softmax_mlir.softmax(x)
    product = (x * saved).sum()
    softmax_mlir.compile(SOFTMAX)(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_torch_mistakes(torch):
    x = torch.randn(2, 3)
    for bad in (x.to("meta"), x.to_sparse(), torch.complex(x, x).conj().imag):
        with pytest.raises((RuntimeError, ValueError), match=r"^x: [^\n]*$"):
            softmax_mlir.softmax(bad)
    with pytest.raises(TypeError, match=r"^out\[0\]: expected a tensor of torch"):
        softmax_mlir.compile(SOFTMAX)(x, out=x.numpy())


@pytest.mark.parametrize(("left", "message"), [(0, "is freed"), (124, "needs 128 bytes")])
@pytest.mark.parametrize("first", [0, 1])
def test_torch_storage_that_has_shrunk(torch, device, left, message, first):
    ops = importlib.import_module("softmax_mlir.torch")
    x, whole = (torch.ones(4, 8, device=device)[first:] for _ in range(2))
    x.untyped_storage().resize_(left)
    calls = [softmax_mlir.softmax, lambda x: softmax_mlir.compile(SOFTMAX)(whole, out=x)]
    # Like PyTorch's own, the ops notice only storage that is gone.
    for call in calls + [lambda x: ops.softmax(x, 1)] * (left == 0):
        with pytest.raises(
            (ValueError, RuntimeError), match=f"{message}|not allocated|out of bounds"
        ):
            call(x)


def test_torch_tracers_are_refused(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    class Model(torch.nn.Module):
        def forward(self, x):
            return softmax_mlir.softmax(x)

    x, model = torch.randn(2, 3), Model()
    for trace in (
        lambda: make_fx(model)(x),
        lambda: make_fx(model, pre_dispatch=True)(x),
        lambda: make_fx(model, tracing_mode="fake")(x),
        lambda: torch.export.export(model, (x,), strict=False),
        *([lambda: torch.jit.trace(model, x)] if hasattr(torch.jit, "trace") else []),
        lambda: torch.fx.symbolic_trace(model),
    ):
        with pytest.raises((RuntimeError, TypeError), match="a tracer would not record this call"):
            trace()


def test_torch_transforms_are_refused(torch):
    x, f = torch.randn(2, 3), softmax_mlir.softmax
    for transform in (
        lambda: torch.func.vmap(f)(x),
        lambda: torch.func.jvp(f, (x,), (x,)),
        lambda: torch.func.grad(lambda x: f(x).sum())(x),
        lambda: torch.func.functionalize(lambda x: f(x[1:]))(x),
        lambda: f(torch._subclasses.FakeTensorMode().from_tensor(x[1:])),
    ):
        with pytest.raises((RuntimeError, ValueError), match=r"^x: "):
            transform()


def test_torch_modes_that_record_nothing(torch):
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.randn(2, 3)
    with FlopCounterMode(display=False), torch.device("cpu"):
        torch.testing.assert_close(softmax_mlir.softmax(x), x.softmax(1))
    compiled = torch.compile(lambda x: softmax_mlir.softmax(x + 1) * 2, backend="aot_eager")
    for each in (x, -x):
        torch.testing.assert_close(compiled(each), each.softmax(1) * 2)


def test_torch_tangents_are_never_lost(torch):
    x, forward_ad = torch.randn(2, 3), torch.autograd.forward_ad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.clone(), x.clone())
        with pytest.raises(ValueError, match=r"^x: it has a tangent"):
            softmax_mlir.softmax(dual[1:])
        with pytest.raises(ValueError, match=r"^out\[0\]: it has a tangent"):
            softmax_mlir.compile(SOFTMAX)(x, out=dual)
        torch.testing.assert_close(softmax_mlir.softmax(x), x.softmax(1))


def test_one_device_for_all(torch, cuda):
    with pytest.raises(ValueError, match=r"^out\[0\]: expected a tensor on cuda:0"):
        softmax_mlir.compile(SOFTMAX)(torch.ones(2, 3, device="cuda"), out=torch.ones(2, 3))


def test_current_stream_and_no_waiting(torch, cuda):
    x = draw(7, 50)
    source = torch.from_numpy(x).cuda()
    late, stream = torch.zeros_like(source), cuda.Stream()
    cuda.synchronize()
    with cuda.stream(stream):
        softmax_mlir.softmax(late)
        cuda._sleep(10**9)
        result = softmax_mlir.softmax(late.copy_(source))
        assert not stream.query()
    stream.synchronize()
    expect_close("softmax", x, -1, result.cpu().numpy())


def test_first_call_in_a_graph(torch, cuda):
    x = draw(2, 1, 3000000)
    given, graph = torch.zeros(x.shape, device="cuda"), cuda.CUDAGraph()
    with capture(graph):
        result = softmax_mlir.log_softmax(given)
    given.copy_(torch.from_numpy(x))
    for _ in range(2):
        graph.replay()
    expect_close("log_softmax", x, -1, result.cpu().numpy())


def test_new_thread_on_the_last_gpu(torch, cuda):
    x, results = draw(7, 50), []
    given = torch.from_numpy(x).to(f"cuda:{cuda.device_count() - 1}")
    thread = threading.Thread(target=lambda: results.append(softmax_mlir.softmax(given)))
    thread.start()
    thread.join()
    assert results[0].device == given.device
    expect_close("softmax", x, -1, results[0].cpu().numpy())


def test_cupy(cuda):
    cupy, x = pytest.importorskip("cupy"), draw(50, 7)
    with cupy.cuda.Stream(non_blocking=True):
        result = softmax_mlir.softmax(cupy.asarray(x).T)
        assert isinstance(result, cupy.ndarray)
        expect_close("softmax", x.T, -1, result.get())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax(jax, device, dtype):
    importlib.import_module("ml_dtypes")
    x = draw(7, 50, dtype=dtype)
    given = jax.device_put(x, jax.devices(device)[0])
    result = softmax_mlir.softmax(given + 0)
    assert isinstance(result, jax.Array) and result.device == given.device
    expect_close("softmax", x, -1, np.asarray(result + 0))


def test_jax_arrays_stay_immutable(jax):
    x = jax.device_put(draw(2, 3), jax.devices("cpu")[0])
    first, second = softmax_mlir.logsumexp(x, None), softmax_mlir.logsumexp(-x, None)
    assert first > 0 > second and jax.numpy.zeros((), device=x.device) == 0
    with pytest.raises(TypeError, match=r"^out\[0\]: the arrays of jax.numpy cannot be written"):
        softmax_mlir.compile(SOFTMAX)(x, out=x)


def test_jax_tracers_are_refused(jax):
    x, f = jax.device_put(draw(2, 3), jax.devices("cpu")[0]), softmax_mlir.softmax
    for traced in (
        jax.jit(f),
        jax.vmap(f),
        jax.grad(lambda x: f(x).sum()),
        jax.jit(lambda _: f(x)),
    ):
        with pytest.raises(TypeError, match="a tracer would not record this call"):
            traced(x)


def test_jax_results_of_64_bits(jax):
    top = softmax_mlir.compile("""
    func.func @top(%x: tensor<?xf32>) -> (tensor<1xf32>, tensor<1xi64>) {
      %p, %i = softmax.topk %x axis 0 k 1 : tensor<?xf32> -> tensor<1xf32>, tensor<1xi64>
      return %p, %i : tensor<1xf32>, tensor<1xi64>
    }""")
    x = jax.device_put(np.float32([1, 3, 2]), jax.devices("cpu")[0])
    with pytest.raises(TypeError, match=r"a result is int64, .* jax_enable_x64"):
        top(x)
    with jax.enable_x64(True):
        assert top(x)[1].tolist() == [1]


class Exporter:
    """Lends an array through DLPack alone. `choose` turns the consumer's `copy` into its own."""

    def __init__(self, array, choose=lambda copy: copy):
        self.array, self.choose = array, choose

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, copy=None, **options):
        return self.array.__dlpack__(copy=self.choose(copy), **options)


def test_dlpack_flags():
    function, x, y = softmax_mlir.compile(SOFTMAX), draw(3, 10), np.zeros((3, 10), "f4")
    x.flags.writeable = False
    with pytest.raises(ValueError, match=r"^out\[0\]: it is read-only"):
        function(y, out=Exporter(x))
    with pytest.raises(BufferError, match=r"^out\[0\]: __dlpack__ gave a copy"):
        function(x, out=Exporter(y, lambda copy: True))
    function(Exporter(x, lambda copy: True), out=Exporter(y, lambda copy: copy is not False))
    expect_close("softmax", x, -1, y)
    expect_close("softmax", x, -1, function(Exporter(x)))


def test_nothing_but_dlpack():
    x = draw(3, 10)[:, ::2]

    class Bare:
        def __dlpack__(self, stream=None):
            return x.__dlpack__()

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    expect_close("softmax", x, -1, softmax_mlir.softmax(Bare()))
