"""Decides which dense sizes are compiled into a program."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

_T = TypeVar("_T")
_Pattern = tuple[int | None, ...]


def is_narrow(size: int | None) -> bool:
    """Whether a size is always compiled in: a kernel has to know it to fill its vectors."""
    return size is not None and 0 < size < 8


def specialized(build: Callable[..., _T], *, generalizes: bool = True) -> Callable[..., _T]:
    """Memoises `build(sizes, *key)`.

    If it `generalizes`, a size that has ever changed is None, unless it is narrow.
    """
    built: dict[Hashable, list[tuple[_Pattern, _T]]] = {}

    @functools.wraps(build)
    def choose(sizes: Sequence[Any], *key: Hashable) -> _T:
        known = tuple([s if type(s) is int else _example(s) for s in sizes])
        pattern, result = choose_known(known, key)
        for axis, size in enumerate(sizes):
            if type(size) is not int and known[axis] is not None:
                # Deciding a comparison of a symbol makes `torch.compile` guard on the answer.
                bool(is_narrow(size) if pattern[axis] is None else size == known[axis])
        return result

    @functools.lru_cache(maxsize=1024)
    def choose_known(known: _Pattern, key: tuple[Hashable, ...]) -> tuple[_Pattern, _T]:
        narrow = tuple(size if is_narrow(size) else None for size in known)
        versions = built.setdefault((narrow, key), [])
        for pattern, result in versions:
            if pattern == known or (generalizes and _common(pattern, known) == pattern):
                return pattern, result
        pattern = _common(versions[-1][0], known) if generalizes and versions else known
        version = pattern, build(pattern, *key)
        versions.append(version)
        return version

    return choose


def _example(size: Any) -> int | None:
    """The value that a symbolic size has now. An export has no way to guard on it."""
    if torch.compiler.is_exporting() or has_free_unbacked_symbols(size):
        return None
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def _common(a: _Pattern, b: _Pattern) -> _Pattern:
    return tuple([x if x == y else None for x, y in zip(a, b, strict=True)])
