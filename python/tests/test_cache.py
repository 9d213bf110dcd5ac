"""Compiled code on disk."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import softmax_mlir
from softmax_mlir import _function
from support import SOFTMAX, draw, expect_close, finish, run_python, start_python

CALL = "assert softmax_mlir.softmax(np.zeros((1, 2), 'f4')).tolist() == [[0.5, 0.5]]"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, in a process that has compiled nothing."""
    monkeypatch.setenv("SOFTMAX_MLIR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(_function, "_functions", {})
    monkeypatch.setattr(_function, "_kernels", {})
    monkeypatch.setattr("softmax_mlir._ops._known", {})
    return tmp_path / "cache"


def list_entries(cache):
    """A file that is written again has another inode."""
    return {path: path.stat().st_ino for path in cache.glob("llvmcache-*")}


def compile_anew(op="softmax"):
    _function._functions.clear()
    _function._kernels.clear()
    x = draw(3, 20)
    expect_close(op, x, -1, softmax_mlir.compile(SOFTMAX.replace(".softmax", f".{op}"))(x))


def test_new_shapes_compile_nothing(cache):
    for size in range(1, 200, 7):
        x = draw(size, 300 - size)
        expect_close("softmax", x, -1, softmax_mlir.softmax(x))
    assert len(_function._kernels) == len(list_entries(cache)) == 1


def test_processes_share_an_entry(cache):
    for process in [start_python(CALL) for _ in range(3)]:
        finish(process)
    entries = list_entries(cache)
    run_python(CALL)
    assert len(entries) == 1 and list_entries(cache) == entries


def test_a_loaded_function_keeps_its_signature(cache):
    compile_anew()
    compile_anew()
    function, x = softmax_mlir.compile(SOFTMAX), draw(3, 20)
    expect_close("softmax", draw(3, 20), -1, function(x, out=x))
    with pytest.raises(TypeError, match="expected float32"):
        function(draw(3, 20, dtype="float64"))


def test_damaged_entries_are_replaced(cache):
    compile_anew("log_softmax")
    (other,) = list_entries(cache)
    compile_anew()
    (entry,) = list_entries(cache).keys() - {other}
    good = entry.read_bytes()
    half = len(good) // 2
    flipped = good[:half] + bytes([good[half] ^ 1]) + good[half + 1 :]
    for bad in (b"", good[:half], flipped, other.read_bytes()):
        entry.write_bytes(bad)
        compile_anew()
        assert entry.read_bytes() == good


@pytest.mark.skipif(not shutil.which("readelf"), reason="needs readelf")
def test_another_build_shares_nothing(cache, tmp_path):
    copy = tmp_path / "softmax_mlir"
    shutil.copytree(Path(softmax_mlir.__file__).parent, copy)
    # An installed wheel has more libraries there.
    (tmp_path / "softmax_mlir.libs").symlink_to(f"{softmax_mlir.__path__[0]}.libs")
    library = copy / "libsoftmax_c.so.1"
    notes = subprocess.check_output(["readelf", "-n", library], text=True)
    build = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
    library.write_bytes(library.read_bytes().replace(build, build[::-1]))
    run_python(CALL)
    run_python(CALL, PYTHONPATH=tmp_path)
    assert len(list_entries(cache)) == 2


def test_old_entries_make_room(cache):
    cache.mkdir()
    stale, large, small, foreign = (
        cache / name for name in ("llvmcache-0", "llvmcache-1", "llvmcache-2", "notes")
    )
    for path, days in {stale: 40, large: 2, small: 1, foreign: 40}.items():
        path.touch()
        os.truncate(path, 2**30 if path == large else 1)
        then = path.stat().st_mtime - days * 86400
        os.utime(path, (then, then))
    compile_anew()
    assert [path.exists() for path in (stale, large, small, foreign)] == [False, False, True, True]
    assert len(list_entries(cache)) == 2


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"HOME": "{}/home"}, "home/.cache/softmax-mlir"),
        ({"HOME": "{}/home", "XDG_CACHE_HOME": "{}/xdg"}, "xdg/softmax-mlir"),
        ({"HOME": "{}/home", "SOFTMAX_MLIR_CACHE_DIR": ""}, None),
        ({"HOME": "relative"}, None),
        # Not even root can write to these.
        ({"HOME": "/dev/null"}, None),
        ({"SOFTMAX_MLIR_CACHE_DIR": "/proc"}, None),
    ],
    ids=str,
)
def test_place(cache, tmp_path, monkeypatch, capfd, variables, folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTMAX_MLIR_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    compile_anew()
    found = [path.parent for path in tmp_path.rglob("llvmcache-*")]
    assert found == ([tmp_path / folder] if folder else [])
    assert all(path.stat().st_mode & 0o077 == 0 for path in found)
    assert capfd.readouterr() == ("", "")
