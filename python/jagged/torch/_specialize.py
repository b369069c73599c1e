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
        known = tuple([s if type(s) is int else _fix(s) for s in sizes])
        return choose_known(known, key)

    @functools.lru_cache(maxsize=1024)
    def choose_known(known: _Pattern, key: Hashable) -> _T:
        narrow = tuple(size if is_narrow(size) else None for size in known)
        versions = built.setdefault((narrow, key), [])
        for pattern, result in versions:
            if pattern == known or (generalizes and _common(pattern, known) == pattern):
                return result
        pattern = _common(versions[-1][0], known) if generalizes and versions else known
        result = build(pattern, *key)
        versions.append((pattern, result))
        return result

    return choose


def _fix(size: Any) -> int | None:
    """The value of a symbolic size. `torch.compile` guards on it, which an export cannot."""
    if torch.compiler.is_exporting() or has_free_unbacked_symbols(size):
        return None
    return int(size)


def _common(a: _Pattern, b: _Pattern) -> _Pattern:
    return tuple([x if x == y else None for x, y in zip(a, b, strict=True)])
