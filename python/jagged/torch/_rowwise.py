"""Joining, cutting and ordering the rows of `Jagged` tensors."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import SymInt, Tensor

from jagged import CheckError

from ._builder import Row, Rows, Size, Value, dense, index, minimum, program, promote, require
from ._jagged import Jagged, assemble
from .ops._slicing import cut

_INTEGERS = (int, SymInt, np.integer)


def _parts(name: str, xs: Sequence[Jagged]) -> tuple[list[Tensor], list[Tensor]]:
    if not isinstance(xs, list | tuple):
        raise TypeError(f"{name}: expected a list of Jagged, but got {type(xs).__name__}")
    if not xs:
        raise CheckError(f"{name}: expected at least one Jagged")
    for x in xs:
        if not isinstance(x, Jagged):
            raise TypeError(f"{name}: expected a Jagged, but got {type(x).__name__}")
    return [x.values() for x in xs], [x.offsets() for x in xs]


def _operands(values: Sequence[Value], offsets: Sequence[Value]) -> list[tuple[Value, Rows]]:
    for other in offsets[1:]:
        other.expect_size(0, offsets[0].size(), f"that of {offsets[0].label}")
    pairs = zip(dense.same_entries(*values), offsets, strict=True)
    return [(x, Rows.by_offsets(x, bounds)) for x, bounds in pairs]


@program(values=1)
def _cat(values: Sequence[Value], offsets: Sequence[Value]) -> list[Value]:
    operands = _operands(values, offsets)
    lengths = [rows.lengths() for _, rows in operands]
    joined = Rows.by_lengths(sum(x.size() for x in values), sum(lengths[1:], lengths[0]))
    result = joined.map(lambda _, *xs: dense.concat(xs), *operands, sizes=values[0].sizes(1))
    return [result, joined.offsets(promote(*offsets)[0].dtype)]


def cat(xs: Sequence[Jagged]) -> Jagged:
    """Joins row `b` of each of `xs`, end to end."""
    return assemble(*_cat(*_parts("cat", xs)))


@program(values=1)
def _interleave(values: Sequence[Value], offsets: Sequence[Value]) -> list[Value]:
    operands = _operands(values, offsets)
    mixed = Rows.by_offsets(values[0].size() * len(values), operands[0][1].offsets() * len(values))

    def weave(row: Row, *xs: Value) -> Value:
        n = xs[0].size()
        for i, x in enumerate(xs[1:], 1):
            message = f"row {{}} has {{}} values in xs[0], but {{}} in xs[{i}]"
            require(index(n).equals(x.size()), message, row.index, n, x.size())
        return dense.merge(dense.concat([dense.split(x, 0, [n, 1]) for x in xs], axis=1), 0, 2)

    result = mixed.map(weave, *operands, sizes=values[0].sizes(1))
    return [result, mixed.offsets(promote(*offsets)[0].dtype)]


def interleave(xs: Sequence[Jagged]) -> Jagged:
    """Takes one value from each of `xs` in turn. Their rows must have equal lengths."""
    return assemble(*_interleave(*_parts("interleave", xs)))


def _arguments(name: str, x: Jagged, k: int | Tensor) -> tuple[Tensor | int | None, ...]:
    (values,), (offsets,) = _parts(name, [x])
    if k.is_floating_point() if isinstance(k, Tensor) else not isinstance(k, _INTEGERS):
        raise TypeError(f"{name}: k must be an integer, or a tensor of them, but is {k!r}")
    per_row = isinstance(k, Tensor) and k.dim() > 0
    return values, offsets, None if per_row else k, k if per_row else None


def _shortened(rows: Rows, limit: Size | None, k: Value | None) -> Value:
    """The lengths of rows that keep at most `limit` or `k[b]` values."""
    if k is None:
        assert limit is not None
        require(limit >= 0, "k is {}, which is negative", limit)
        return minimum(rows.lengths(), limit)
    rows.expect_entry_per_row(k.expect(1, integers=True))
    lengths = rows.lengths()

    def length(b: Value) -> Value:
        require(k[b] >= 0, "k[{}] is {}, which is negative", b, k[b])
        return minimum(lengths[b], k[b])

    return dense.generate([k.size()], length)


def _keeping(name: str) -> Callable[..., tuple[Tensor, ...]]:
    """The program of `first`, `last` or `split`."""

    @program(name, values=1)
    def keep(
        values: Value, offsets: Value, limit: Size | None, k: Value | None, total: Size | None
    ) -> list[Value]:
        source = Rows.by_offsets(values, offsets)
        lengths = _shortened(source, limit, k)
        kept, others = Rows.of_lengths(lengths, total), source.lengths() - lengths
        starts = others if name == "last" else None
        results = [cut(values, source, starts, kept), kept.offsets(offsets.dtype)]
        if name == "split":
            rest = Rows.by_lengths(values.size() - kept.extent, others)
            results += [cut(values, source, lengths, rest), rest.offsets(offsets.dtype)]
        return results

    return keep


_first, _last, _split = map(_keeping, ("first", "last", "split"))


def first(x: Jagged, k: int | Tensor, *, total: int | None = None) -> Jagged:
    """The first `k` values of each row, or all of a shorter one. `k` may differ by row.

    `total`, the number of values in the result, saves the wait for the device. It is checked.
    """
    return assemble(*_first(*_arguments("first", x, k), total))


def last(x: Jagged, k: int | Tensor, *, total: int | None = None) -> Jagged:
    """The last `k` values of each row, with the arguments of `first`."""
    return assemble(*_last(*_arguments("last", x, k), total))


def split(x: Jagged, k: int | Tensor, *, total: int | None = None) -> tuple[Jagged, Jagged]:
    """`first(x, k, total=total)`, and the rest of each row."""
    parts = _split(*_arguments("split", x, k), total)
    return assemble(parts[0], parts[1]), assemble(parts[2], parts[3])


def _best(values: Value, source: Rows, into: Rows, descending: bool) -> list[Value]:
    def order(row: Row, x: Value) -> list[Value]:
        ranked = dense.sort(x, descending)
        return [part if into is source else dense.head(part, row.length) for part in ranked]

    if values.dtype == "i1":
        raise TypeError("expected values to hold numbers, but got bool")
    return into.map_many(order, (values, source), sizes=values.sizes(1))


@program(values=1)
def _sort(values: Value, offsets: Value, *, descending: bool) -> list[Value]:
    source = Rows.by_offsets(values, offsets)
    return _best(values, source, source, descending)


def sort(x: Jagged, *, descending: bool = False) -> tuple[Jagged, Jagged]:
    """Sorts each column of each row, stably. Gives the values and their old positions."""
    (values,), (offsets,) = _parts("sort", [x])
    ranked, positions = _sort(values, offsets, descending=descending)
    return assemble(ranked, offsets), assemble(positions, offsets)


@program(values=1)
def _topk(
    values: Value,
    offsets: Value,
    limit: Size | None,
    k: Value | None,
    total: Size | None,
    *,
    largest: bool,
) -> list[Value]:
    source = Rows.by_offsets(values, offsets)
    kept = Rows.of_lengths(_shortened(source, limit, k), total)
    return [*_best(values, source, kept, largest), kept.offsets(offsets.dtype)]


def topk(
    x: Jagged, k: int | Tensor, *, largest: bool = True, total: int | None = None
) -> tuple[Jagged, Jagged]:
    """`first` of both results of `sort(x, descending=largest)`."""
    best, positions, offsets = _topk(*_arguments("topk", x, k), total, largest=largest)
    return assemble(best, offsets), assemble(positions, offsets)
