"""The disk cache of everything that the compiler derives from a program."""

import collections
import contextlib
import functools
import hashlib
import json
import os
import re
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from jagged import _native

# Changes when this package stores something else under the same key.
_FORMAT = 1
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_SETTINGS_OF_NO_EFFECT = {
    "JAGGED_CACHE_DIR",
    "JAGGED_CACHE_MB",
    "JAGGED_NUM_THREADS",
    "JAGGED_SIM_SEED",
    "JAGGED_SIM_TRAFFIC",
}
# An entry, or what a killed writer left of one. The folder may hold others' files too.
_OUR_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")
_BLOCK_BYTES = 4096

# Held around all use of the compiler, so that no work is done twice, and no child of `fork`
# inherits one of LLVM's own locks from a thread that it lacks.
compiler_lock = threading.RLock()
os.register_at_fork(
    before=compiler_lock.acquire,
    after_in_parent=compiler_lock.release,
    after_in_child=compiler_lock.release,
)

_allowances: dict[Path, int] = collections.defaultdict(int)
_fingerprint = functools.cache(_native.compiler_fingerprint)


def _folder() -> Path:
    if folder := os.environ.get("JAGGED_CACHE_DIR"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jagged")


def _capacity() -> int:
    megabytes = os.environ.get("JAGGED_CACHE_MB") or "1000"
    if not megabytes.isdecimal():
        raise ValueError(f"expected JAGGED_CACHE_MB to be a whole number, but got {megabytes!r}")
    return int(megabytes) * 10**6


def _name(key: object) -> str:
    settings = sorted(
        setting
        for setting in os.environ.items()
        if setting[0].startswith("JAGGED_") and setting[0] not in _SETTINGS_OF_NO_EFFECT
    )
    return hashlib.sha256(json.dumps([_FORMAT, _fingerprint(), settings, key]).encode()).hexdigest()


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _read(name: str) -> bytes | None:
    path = _folder() / name
    contents = path.read_bytes()
    with contextlib.suppress(OSError):
        os.utime(path)
    payload = contents[_CHECKSUM_BYTES:]
    return payload if contents[:_CHECKSUM_BYTES] == _checksum(name, payload) else None


def _evict(folder: Path, capacity: int) -> int:
    """Deletes the files used longest ago. Gives the bytes to write before that is due again."""
    files = []
    for path in folder.iterdir():
        if _OUR_FILE.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, _on_disk(status.st_size), path))
    # Other processes write too, so this one uses only a little of the room before it looks again.
    allowance = capacity // 16
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > capacity - allowance:
            with contextlib.suppress(OSError):
                path.unlink()
    return allowance


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def _write(name: str, payload: bytes, capacity: int) -> None:
    folder = _folder()
    # Whoever can write here can run code in this process.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, path = tempfile.mkstemp(dir=folder, prefix=f"{name}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(_checksum(name, payload) + payload)
        Path(path).replace(folder / name)
    finally:
        Path(path).unlink(missing_ok=True)
    _allowances[folder] -= _on_disk(_CHECKSUM_BYTES + len(payload))
    if _allowances[folder] < 0:
        _allowances[folder] = _evict(folder, capacity)


def cached(key: object, produce: Callable[[], bytes]) -> bytes:
    """The bytes that `produce` gives, which only `key` (as JSON) and the compiler determine.

    A cache that can't be read or written is no error. `Path.home` raises the `RuntimeError`.
    """
    name, capacity = _name(key), _capacity()
    with compiler_lock:
        with contextlib.suppress(OSError, RuntimeError):
            if (payload := _read(name)) is not None:
                return payload
        payload = produce()
        with contextlib.suppress(OSError, RuntimeError):
            _write(name, payload, capacity)
        return payload
