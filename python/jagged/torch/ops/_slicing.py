"""Keeping a part of each row."""

from torch import Tensor

from .._builder import Row, Rows, Size, Value, dense, minimum, program, require, select
from .._modes import traceable


def cut(values: Value, source: Rows, starts: Value | None, into: Rows) -> Value:
    """Fills each row of `into` from the same row of `source`, from `starts` or 0 on."""

    def window(row: Row, x: Value, start: Value | None = None) -> Value:
        return dense.window(x, [0 if start is None else start[()]], [row.length])

    per_row = [] if starts is None else [starts]
    return into.map(window, (values, source), *per_row, sizes=values.sizes(1))


@program(x_values=1)
def _jagged_slice(
    x_values: Value, x_lengths: Value, start: Value, slice_length: Size
) -> list[Value]:
    source = Rows.by_lengths(x_values, x_lengths)
    source.expect_entry_per_row(start.expect(1, integers=True))
    require(slice_length >= 0, "slice_length is {}, which is negative", slice_length)

    def length(b: Value) -> Value:
        first, count = start[b], x_lengths[b]
        message = "start[{}] is {}, but the row has {} values"
        require((first >= 0) & (first <= count), message, b, first, count)
        return minimum(count - first, slice_length).to(x_lengths.dtype)

    lengths = dense.generate([x_lengths.size()], length)
    return [cut(x_values, source, start, Rows.of_lengths(lengths)), lengths]


@traceable
def jagged_slice(
    x_values: Tensor, x_lengths: Tensor, start: Tensor, slice_length: int
) -> tuple[Tensor, Tensor]:
    """The values and the lengths of `row[start[b] : start[b] + slice_length]`."""
    values, lengths = _jagged_slice(x_values, x_lengths, start, slice_length)
    return values, lengths


@program(values=1)
def _jagged_1d_to_truncated_values(values: Value, lengths: Value, limit: Size) -> Value:
    require(limit >= 0, "max_truncated_length is {}, which is negative", limit)
    source = Rows.by_lengths(values, lengths)
    return cut(values, source, None, Rows.of_lengths(minimum(lengths.to("i64"), limit)))


@traceable
def jagged_1d_to_truncated_values(
    values: Tensor, lengths: Tensor, max_truncated_length: int
) -> Tensor:
    """The values of `row[:max_truncated_length]`."""
    return _jagged_1d_to_truncated_values(values, lengths, max_truncated_length)[0]


@program(values=1)
def _masked_select_jagged_1d(values: Value, lengths: Value, mask: Value) -> list[Value]:
    source = Rows.by_lengths(values, lengths)
    source.expect_values(mask.expect(1, dtype="i1"))
    before = dense.cumsum("complete", mask.to(lengths.dtype))
    kept = Rows.of_offsets(dense.gather(before, source.offsets()))
    # A value that is left out adds 0 to the position of the next one that is kept.
    terms = dense.generate([mask.size()], lambda p: select(mask[p], p, 0).to(lengths.dtype))
    targets = minimum(dense.head(before, mask.size()), kept.extent)
    positions = dense.head(dense.scatter_add(terms, kept.extent + 1, targets), kept.extent)
    return [dense.gather(values, positions), kept.lengths(lengths.dtype)]


@traceable
def masked_select_jagged_1d(
    values: Tensor, lengths: Tensor, mask: Tensor, check_length: bool | None = False
) -> tuple[Tensor, Tensor]:
    """The values and the lengths of `row[mask]`. The mask's length is always checked."""
    kept, counts = _masked_select_jagged_1d(values, lengths, mask)
    return kept, counts
