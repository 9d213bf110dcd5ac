"""The tensors of libraries other than NumPy."""

import importlib
import threading

import numpy as np
import pytest
import softmax_mlir
from support import SOFTMAX, draw, expect_close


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
    with cuda.graph(graph):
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


def test_nothing_but_dlpack():
    x = draw(3, 10)[:, ::2]

    class Bare:
        def __dlpack__(self, stream=None):
            return x.__dlpack__()

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    expect_close("softmax", x, -1, softmax_mlir.softmax(Bare()))
