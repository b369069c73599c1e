"""Running sums, and ops that make indices from offsets and lengths."""

import math

from torch import Tensor

from .._builder import Row, Rows, Size, Value, dense, program, require
from .._modes import traceable


@program()
def _asynchronous_cumsum(t_in: Value, *, kind: str) -> Value:
    if t_in.dtype == "i1":
        raise TypeError("expected t_in to hold numbers, but got bool")
    if kind == "complete":
        return dense.cumsum(kind, t_in.expect(1, 2), t_in.rank - 1)
    sums = dense.cumsum(kind, dense.flatten(t_in))
    return sums if t_in.rank == 1 else dense.split(sums, 0, t_in.sizes())


@traceable
def asynchronous_exclusive_cumsum(t_in: Tensor) -> Tensor:
    """Entry `i` sums those before it."""
    return _asynchronous_cumsum(t_in, kind="exclusive")[0]


@traceable
def asynchronous_inclusive_cumsum(t_in: Tensor) -> Tensor:
    """Entry `i` sums those up to itself."""
    return _asynchronous_cumsum(t_in, kind="inclusive")[0]


@traceable
def asynchronous_complete_cumsum(t_in: Tensor) -> Tensor:
    """Turns `n` lengths into `n + 1` offsets, along the last of one or two axes."""
    return _asynchronous_cumsum(t_in, kind="complete")[0]


@traceable
def asynchronous_batched_complete_cumsum(values: Tensor) -> Tensor:
    """Turns `[B, n]` lengths into `[B, n + 1]` offsets."""
    return asynchronous_complete_cumsum(values)


def positions(segments: Rows, dtype: str) -> Value:
    """Each value's position in its row."""
    return segments.map(lambda row: dense.arange(row.length, dtype))


def ranges(segments: Rows, starts: Value) -> Value:
    """Row `b` counts up from `starts[b]`."""

    def count(row: Row, start: Value) -> Value:
        return dense.generate([row.length], lambda i: start[()] + i.to(start.dtype))

    return segments.map(count, starts)


@program()
def _offsets_range(offsets: Value, range_size: Size) -> Value:
    offsets.expect(1, integers=True)
    bounds = dense.pad(offsets.to("i64"), [offsets.size() + 1], range_size)
    return positions(Rows.by_offsets(range_size, bounds), offsets.dtype)


@traceable
def offsets_range(offsets: Tensor, range_size: int) -> Tensor:
    """Each value's position in its row. `offsets` are the starts of the rows."""
    return _offsets_range(offsets, range_size)[0]


@program()
def _lengths_range(t_in: Value, size: Size | None) -> Value:
    lengths = dense.flatten(t_in)
    segments = Rows.of_lengths(lengths) if size is None else Rows.by_lengths(size, lengths)
    return positions(segments, lengths.dtype)


@traceable
def lengths_range(t_in: Tensor, shape: list[int] | None = None) -> Tensor:
    """Each value's position in its row. The flat result has as many entries as `shape`."""
    return _lengths_range(t_in, None if shape is None else math.prod(shape))[0]


@traceable
def repeat_arange(lengths: Tensor) -> Tensor:
    """Each value's position in its row."""
    return lengths_range(lengths)


@program()
def _get_source_mask(num_sources: Value, num_targets: Value, output_size: Size) -> Value:
    num_sources.expect(1, integers=True)
    num_targets.expect(1, integers=True).expect_size(0, num_sources.size(), "that of num_sources")

    def length(b: Value) -> Value:
        counts = num_sources[b].to("i64"), num_targets[b].to("i64")
        message = "row {} has {} sources and {} targets, but neither may be negative"
        require((counts[0] >= 0) & (counts[1] >= 0), message, b, *counts)
        return counts[0] + counts[1]

    def mark(row: Row, sources: Value) -> Value:
        return dense.generate([row.length], lambda i: i < sources[()])

    segments = Rows.of_lengths(dense.generate([num_sources.size()], length), output_size)
    return segments.map(mark, num_sources)


@traceable
def get_source_mask(num_sources: Tensor, num_targets: Tensor, output_size: int) -> Tensor:
    """Row `b` is `num_sources[b]` times True, and then `num_targets[b]` times False."""
    return _get_source_mask(num_sources, num_targets, output_size)[0]


@program()
def _invert_permute(permute: Value) -> Value:
    return dense.invert(permute.expect(1, integers=True))


@traceable
def invert_permute(permute: Tensor) -> Tensor:
    """The `z` with `z[permute[i]] == i`."""
    return _invert_permute(permute)[0]


@program()
def _expand_into_jagged_permute(
    permute: Value, input_offset: Value, output_offset: Value, output_size: Size
) -> Value:
    def start(b: Value) -> Value:
        first, end = input_offset[b], input_offset[b + 1]
        message = "input_offset puts row {} at {} to {}"
        require((first >= 0) & (first <= end), message, b, first, end)
        return first

    starts = dense.generate([input_offset.expect(1, integers=True).size() - 1], start)
    picked = dense.gather(starts, permute.expect(1)).to(permute.dtype)
    return ranges(Rows.of_offsets(output_offset, output_size), picked)


@traceable
def expand_into_jagged_permute(
    permute: Tensor, input_offset: Tensor, output_offset: Tensor, output_size: int
) -> Tensor:
    """Turns a permutation of rows into one of their values."""
    return _expand_into_jagged_permute(permute, input_offset, output_offset, output_size)[0]


@program()
def _segment_sum_csr(batch_size: Size, csr_seg: Value, values: Value) -> Value:
    flat = dense.flatten(values)
    offsets = csr_seg.expect(1, integers=True).to("i64") * batch_size
    return Rows.by_offsets(flat, offsets).reduce("sum", flat)


@traceable
def segment_sum_csr(batch_size: int, csr_seg: Tensor, values: Tensor) -> Tensor:
    """Sums the flat values between the offsets `csr_seg * batch_size`."""
    return _segment_sum_csr(batch_size, csr_seg, values)[0]
