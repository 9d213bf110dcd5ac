"""What JAX prints, through the tools."""

import re
import shutil

import pytest

pytest.importorskip("jax")

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from jax_programs import FORMULAS, HMM, MODELS, X, hmm, hmm_of_probabilities, with_gradient
from jax_support import TOOLS, close, exact, export, naive, optimize, pipe, run, uniform

A, B = uniform(3, 4, 6), uniform(2, 4, 6)
PLACES, AT = np.int32([1, 0, 3, 1]), np.int32(2)


@pytest.fixture(params=["cpu", "emulator", "cuda"])
def where(request):
    if request.param == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    return f"--device={request.param}"


def check(function, args, *flags, text=None, expected=None):
    expected = jax.tree.leaves(exact(function, *args) if expected is None else expected)
    close(run(text or export(function, *args), args, len(expected), *flags), expected)


def elementwise(a, b, i, n):
    special = jnp.float32([np.nan, np.inf, -3e9, -0.0]) * (n / 2)
    return (
        [jnp.sign(a), jnp.round(a), a % b, jnp.arctan2(a, b), jnp.cbrt(a), jnp.cosh(a), a**3],
        [jnp.sinh(a), nn.gelu(a, approximate=False), lax.clamp(-1.0, a, 1.0), jnp.square(a)],
        [i // (i - 1), i % (i - 1), -i, ~i, jnp.sign(i - 1), i << 11 * i, -i >> 11 * i, i**n],
        [special.astype("i4"), special.astype("u1"), jnp.isfinite(special), special.astype(bool)],
        [lax.reduce_precision(a, 5, 10), a.astype("bfloat16").astype("f2"), (a > 0) ^ (b > 0)],
        [lax.population_count(-i), lax.clz(i), lax.bitcast_convert_type(a, "u4") >> 3],
    )


def movements(a, b, i, n):
    return (
        [a.T, a.reshape(3, 1, 8), a[::2, ::-1], a[1, 2], jnp.tile(a[:, :1], (2, 3))],
        [lax.pad(a, b[0, 0], [(1, -1, 0), (-2, 3, 2)]), jnp.concatenate([a, b, a], 1)],
        [lax.dynamic_slice(a, (n + 5, n), (2, 3)), lax.dynamic_update_slice(a, b[:2], (n + 1, 0))],
        [a[i], a[i, i], a[:, i + 9], jnp.take_along_axis(a, i[:, None], 1), a[i[:, None], i]],
        [
            a.at[i].add(b),
            a.at[n].set(1),
            a.at[i + 2, i].max(b[:, 0]),
            a.at[1:3, ::2].mul(b[2:, 3:]),
        ],
        jax.vmap(lambda row, at: lax.dynamic_slice(row, (at,), (2,)))(a, i),
        jax.grad(lambda a: (jnp.take_along_axis(a, i[:, None], 1) * b).sum())(a),
        lax.optimization_barrier((a, i)),
    )


def reductions(a, b, i, n):
    image = jnp.stack([a, b, -a, a * b])[None]
    filters = image.reshape(4, 2, 2, 6)[..., :3]
    return (
        [a.sum(), a.max(0), jnp.argmin(a, 1), (a > 0).all(1), i.prod(), jnp.cumsum(i)],
        [jnp.cumsum(a, 1), lax.cummax(a, 0, reverse=True), jnp.cumprod(a, 1)],
        [jnp.sort(a, 0), jnp.argsort(i), lax.top_k(jnp.round(a), 3), jnp.outer(a[0], b[1])],
        [a @ b.T, jnp.einsum("ab,ab->a", a, b), jnp.einsum("iab,jab->ji", image[0], image[0])],
        jnp.dot(a.astype("bfloat16"), b.T.astype("bfloat16"), preferred_element_type="f4"),
        lax.reduce_window(a, -np.inf, lax.max, (2, 3), (1, 2), "SAME"),
        lax.conv_general_dilated(image, filters, (1, 2), [(1, 0), (2, 2)], (2, 1), (1, 2), None, 2),
    )


def control(a, b, i, n):
    def decode(cache, at):
        cache = lax.dynamic_update_slice(cache, cache.sum(0, keepdims=True), (at, 0))
        return cache, cache[at]

    return (
        lax.while_loop(lambda x: abs(x).sum() < 500, lambda x: x * 2, a),
        lax.fori_loop(0, n, lambda k, x: (x[1] + k, x[0]), (a, b)),
        lax.cond(a[0, 0] > 0, lambda: a, lambda: b),
        lax.switch(n, [lambda: a, lambda: b, lambda: -a]),
        lax.scan(decode, a, i, reverse=True),
        lax.map(lambda row: lax.scan(lambda s, x: (s + x, s), 0.0, row), a),
        jax.random.bits(jax.random.key(n), (5,)),
        lax.composite(lambda x: x + 1, name="ours.increment")(a),
    )


@pytest.mark.parametrize("function", [elementwise, movements, reductions, control])
def test_ops_mean_what_they_do_in_xla(function, where):
    args = A, B, PLACES, AT
    with jax.default_device(jax.devices("cpu")[0]):
        check(function, args, where, expected=jax.jit(function)(*args))


@pytest.mark.parametrize("function", [elementwise, movements, reductions, control])
def test_rewrites_give_stablehlo_back(function):
    args = A, B, PLACES, AT
    text = optimize(export(function, *args), "--softmax-raise", "--softmax-stabilize")
    assert not re.search(r"linalg\.|scf\.", text)
    with jax.default_device(jax.devices("cpu")[0]):
        check(function, args, "--device=cpu", text=text, expected=jax.jit(function)(*args))


@pytest.mark.parametrize("function", [movements, reductions])
def test_what_jax_writes_for_a_gpu(function):
    args = A, B, PLACES, AT
    text = export(function, *args, platform="cuda")
    check(function, args, "--device=cpu", text=text, expected=jax.jit(function)(*args))


def test_generic_form_and_locations():
    args = A, B, PLACES, AT
    module = (
        jax.jit(reductions, keep_unused=True)
        .trace(*args)
        .lower(lowering_platforms=("cpu",))
        .compiler_ir()
    )
    for options in ({"print_generic_op_form": True}, {"enable_debug_info": True}):
        text = optimize(module.operation.get_asm(**options))
        check(reductions, args, "--device=cpu", text=text, expected=reductions(*args))


def test_unsigned_integers_keep_their_type():
    x = np.uint32([1, 2**32 - 1])
    (found,) = run(export(lambda x: jnp.maximum(x, 7), x), [x], 1, "--device=cpu", "--check")
    assert found.dtype == x.dtype and found.tolist() == [7, 2**32 - 1]


def test_an_op_without_a_lowering_passes_through_and_is_named():
    text = export(lambda x: abs(jnp.fft.fft(naive(x))), X)
    outlined = optimize(text, "--softmax-outline")
    assert re.search(r"stablehlo.fft %\d+, type = FFT, length = \[33\] : ", outlined)
    said = pipe(text, TOOLS / "softmax-run", "-", "--input=random:4x33", status=1)
    assert re.search(r"<stdin>:\d+:\d+: error: cannot compile 'stablehlo.convert'.*complex", said)


@pytest.mark.parametrize("case", FORMULAS.values(), ids=FORMULAS)
def test_formulas_and_their_gradients_are_stable(case, where):
    function, *args = with_gradient(*case)
    check(function, args, where, "--strict")


@pytest.mark.parametrize("name", MODELS)
def test_outlining_takes_each_softmax_of_a_model_and_no_other_matmul(name, where):
    function, *args = MODELS[name]
    text = export(function, *args)
    outlined = optimize(text, "--softmax-outline")
    attentions = 2 if name == "gpt2" else 1
    assert outlined.count("softmax.dot") == attentions
    assert outlined.count("softmax.outlined") == attentions + 1
    assert outlined.count("dot_general") == text.count("dot_general") - 2 * attentions
    # SiLU stays with the host.
    assert outlined.count("stablehlo.exponential") == (name == "llama")
    check(function, args, where, text=outlined)


@pytest.mark.skipif(not shutil.which("iree-run-module"), reason="needs IREE")
@pytest.mark.parametrize("function", [hmm, hmm_of_probabilities])
def test_iree_runs_a_stable_hmm(function, tmp_path):
    args = HMM[0], HMM[1] - (80 if function is hmm else 10)
    assert not np.isfinite(jax.tree.leaves(function(*args))[0])
    lowered = optimize(export(function, *args), "--softmax-to-linalg")
    target = "--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"
    module = tmp_path / "hmm.vmfb"
    pipe(lowered, "iree-compile", "-", *target, "--iree-llvmcpu-target-cpu=generic", "-o", module)
    flags = [f"--module={module}", "--function=main", f"--output=@{tmp_path}/out.npy"]
    flags += ["--output="] * (function is hmm)
    for number, x in enumerate(args):
        np.save(tmp_path / f"{number}.npy", x)
        flags.append(f"--input=@{tmp_path}/{number}.npy")
    pipe("", "iree-run-module", *flags)
    alpha = np.float64(args[1][0])
    for emission in args[1][1:]:
        alpha = np.logaddexp.reduce(alpha[:, None] + args[0]) + emission
    close(np.load(tmp_path / "out.npy"), np.logaddexp.reduce(alpha), 1e-5)
