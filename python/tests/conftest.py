"""Fixtures for all Python tests."""

import gc
import os
import sys
import tempfile

import pytest
from support import create_green_context


def pytest_configure(config):
    """Keeps the tests out of the user's kernel cache, unless they have named one."""
    if "SOFTMAX_MLIR_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="softmax-mlir-")
        config.add_cleanup(folder.cleanup)
        os.environ["SOFTMAX_MLIR_CACHE_DIR"] = folder.name


@pytest.fixture(scope="session", autouse=True)
def green_context():
    """SOFTMAX_TEST_SMS moves PyTorch's streams to a green context with so many multiprocessors."""
    if not (sms := os.environ.get("SOFTMAX_TEST_SMS")):
        yield
        return
    import torch

    context = create_green_context(int(sms))
    torch.cuda.set_stream(context.Stream())
    torch.cuda.graph.default_capture_stream = context.Stream()
    yield


@pytest.fixture(scope="module", autouse=True)
def without_garbage():
    """What JAX leaves behind spoils the capture of a CUDA graph, if it is collected during one."""
    if "jax" in sys.modules:
        gc.collect()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """The name of each device, as PyTorch spells it."""
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param
