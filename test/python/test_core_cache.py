"""The disk cache."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import jagged
import pytest
from core_programs import ADD
from jagged import _cache
from jagged._program import Program, compilations

# Permissions do not bind root.
NOBODY = 65534

# Prints how many programs it compiled, and how many modules it parsed.
SCRIPT = """
import sys, numpy as np
from jagged import _native
from jagged._program import Program, compilations
parsed, parse = [], _native.Module
_native.Module = lambda text: parsed.append(text) or parse(text)
backward = Program(sys.argv[1]).vjp((0,)).keep((1,))
arguments = [np.ones((3, 2), "f")] * len(backward.arguments)
assert backward.result_shapes([argument.shape for argument in arguments]) == [(3, 2)]
assert np.from_dlpack(backward.load()(*arguments)[0]).tolist() == [[1, 1]] * 3
assert "torch" not in sys.modules
print(compilations(), len(parsed))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAGGED_CACHE_DIR", str(tmp_path / "a caché"))
    return tmp_path / "a caché"


def start():
    environment = {**os.environ, "PYTHONPATH": str(Path(jagged.__file__).parents[1])}
    command = [sys.executable, "-c", SCRIPT, ADD]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return [int(word) for word in output.split()]


def test_processes_share_all_that_they_derive(folder):
    racing = [start(), start()]
    assert sum(finish(process)[0] for process in racing) >= 1
    assert finish(start()) == [0, 0]
    assert not list(folder.glob("*.partial"))


def test_the_folder_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("JAGGED_CACHE_DIR", "~/kernels")
    _cache.cached("key", lambda: b"code")
    assert [path.parent for path in tmp_path.glob("*/*/*")] == [tmp_path / "home/kernels"]


def test_options_and_targets_are_compiled_apart(folder, monkeypatch):
    program, before = Program(ADD + "// for options"), compilations()
    for optimize, device in [("0", "cpu"), ("1", "cpu"), ("0", "cuda-sim"), ("0", "cpu")]:
        monkeypatch.setenv("JAGGED_OPTIMIZE", optimize)
        program.load(device)
    program.load("cpu", allow_tf32=True)
    assert compilations() == before + 3
    program.load("cuda-sim", allow_tf32=True)
    assert compilations() == before + 4


def test_the_compiler_and_its_settings_are_in_the_key(folder, monkeypatch):
    assert _cache.cached("key", lambda: b"1") == b"1"
    monkeypatch.setenv("JAGGED_NUM_THREADS", "1")
    assert _cache.cached("key", lambda: b"2") == b"1"
    monkeypatch.setenv("JAGGED_CUDA_CHIP", "sm_86")
    assert _cache.cached("key", lambda: b"3") == b"3"
    monkeypatch.setattr(_cache, "_fingerprint", lambda: "another build")
    assert _cache.cached("key", lambda: b"4") == b"4"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_corrupt_entry_is_replaced(folder, damage):
    _cache.cached("key", lambda: b"old")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert _cache.cached("key", lambda: b"new") == b"new"
    assert _cache.cached("key", lambda: b"newer") == b"new"


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    assert _cache.cached("key", lambda: b"code") == b"code"


def test_a_full_disk_leaves_nothing(folder):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        payload = _cache.cached("key", lambda: bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert payload == bytes(1000) and not list(folder.iterdir())


def test_a_read_only_folder_is_still_read(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("JAGGED_CACHE_DIR", folder)
        _cache.cached("old", lambda: b"old")
        for path in (*Path(folder).iterdir(), Path(folder)):
            path.chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or NOBODY)
        try:
            assert _cache.cached("old", lambda: b"new") == b"old"
            assert _cache.cached("new", lambda: b"new") == b"new"
        finally:
            os.seteuid(user)
        assert len(list(Path(folder).iterdir())) == 1


def test_what_was_used_longest_ago_is_evicted(folder, monkeypatch):
    monkeypatch.setenv("JAGGED_CACHE_MB", "1")
    folder.mkdir()
    foreign, abandoned = folder / "notes.partial", folder / f"{'0' * 64}.a_1.partial"
    for path in (foreign, abandoned):
        path.touch()
    _cache.cached("favourite", lambda: b"kept")
    for key in range(60):
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert _cache.cached("favourite", lambda: b"lost") == b"kept"
        _cache.cached(key, lambda: bytes(40_000))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 10**6
    assert foreign.exists() and not abandoned.exists()
    assert _cache.cached(40, lambda: b"again") == bytes(40_000)
    assert _cache.cached(0, lambda: b"again") == b"again"
    monkeypatch.setenv("JAGGED_CACHE_MB", "1G")
    with pytest.raises(ValueError, match="JAGGED_CACHE_MB to be a whole number, but got '1G'"):
        _cache.cached("key", bytes)
