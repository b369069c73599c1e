"""From rows to padded tensors and back."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import SymFloat, SymInt, Tensor

from jagged import CheckError

from .._builder import (
    Operand,
    Row,
    Rows,
    Size,
    Value,
    dense,
    expect_tensors,
    minimum,
    program,
    require,
    rows,
    table,
)
from .._modes import traceable

_NUMBERS = (float, int, SymFloat, SymInt, Tensor, np.number, np.bool_)
_RANGES = {torch.bool: (0, 1)} | {
    dtype: (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    for dtype in (torch.int8, torch.int16, torch.int32, torch.int64)
}


def as_padding(number: float, values: Tensor) -> Any:
    """Integers reach integer tensors without passing through a float."""
    if not isinstance(number, _NUMBERS):
        raise TypeError(f"padding_value must be a number, but is {number!r}")
    if not isinstance(values, Tensor) or values.dtype not in _RANGES:
        return float(number) if type(number) in (int, float) else torch.sym_float(number)
    lowest, highest = _RANGES[values.dtype]
    if not isinstance(number, (SymInt, SymFloat)) and not lowest <= number <= highest:
        raise CheckError(f"padding_value is {number}, which {values.dtype} cannot hold")
    return number if isinstance(number, (int, SymInt)) else torch.sym_int(number)


@program(values=1)
def _jagged_to_padded_dense(
    values: Value, offsets: Sequence[Value], max_lengths: Sequence[Size], padding_value: Operand
) -> Value:
    if len(max_lengths) != len(offsets):
        raise CheckError(f"expected {len(offsets)} max_lengths, but got {len(max_lengths)}")
    return rows.to_padded(values, rows.levels(values, offsets), max_lengths, padding_value)


@traceable
def jagged_to_padded_dense(
    values: Tensor, offsets: list[Tensor], max_lengths: list[int], padding_value: float = 0
) -> Tensor:
    """Pads or cuts the rows of each level: `[L, ...]` becomes `[B, *max_lengths, ...]`."""
    padding = as_padding(padding_value, values)
    return _jagged_to_padded_dense(values, offsets, max_lengths, padding)[0]


@traceable
def jagged_2d_to_dense(values: Tensor, offsets: Tensor, max_sequence_length: int) -> Tensor:
    """Pads one level with 0."""
    return jagged_to_padded_dense(values, [offsets], [max_sequence_length])


@traceable
def jagged_1d_to_dense(
    values: Tensor, offsets: Tensor, max_sequence_length: int, padding_value: int
) -> Tensor:
    """Pads one level with an integer."""
    return jagged_to_padded_dense(values, [offsets], [max_sequence_length], padding_value)


@program(dense="x_offsets")
def _dense_to_jagged(dense: Value, x_offsets: Sequence[Value], total_L: Size | None) -> Value:
    return rows.from_padded(dense, rows.levels(total_L, x_offsets))


@traceable
def dense_to_jagged(
    dense: Tensor, x_offsets: list[Tensor], total_L: int | None = None
) -> tuple[Tensor, list[Tensor]]:
    """Takes the rows out of a padded tensor. Entries past its extents are 0."""
    return _dense_to_jagged(dense, x_offsets, total_L)[0], list(x_offsets)


@program(t_in=1)
def _pack_segments(
    t_in: Value, lengths: Value, max_length: Size, *, pad_minf: bool, with_mask: bool
) -> list[Value]:
    segments = Rows.by_lengths(t_in, lengths)
    fill = -math.inf if pad_minf and t_in.is_float else 0
    results = [rows.to_padded(t_in, [segments], [max_length], fill)]
    if with_mask:
        results.append(dense.generate([lengths.size(), max_length], lambda b, i: i < lengths[b]))
    return results


@traceable
def pack_segments(t_in: Tensor, lengths: Tensor, max_length: int) -> Tensor:
    """Pads rows that are given by their lengths with 0."""
    return pack_segments_v2(t_in, lengths, max_length)[0]


@traceable
def pack_segments_v2(
    t_in: Tensor,
    lengths: Tensor,
    max_length: int,
    pad_minf: bool = False,
    return_presence_mask: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`pack_segments` that can pad floats with -inf, and mark the entries that are no padding."""
    results = _pack_segments(
        t_in, lengths, max_length, pad_minf=pad_minf, with_mask=return_presence_mask
    )
    return results[0], results[1] if return_presence_mask else None


@program(data=2)
def _pack_segments_backward(
    data: Value, lengths: Value, total_length: Size, max_length: Size
) -> Value:
    data.expect_size(1, max_length, "max_length")
    return rows.from_padded(data, [Rows.by_lengths(total_length, lengths)])


@traceable
def pack_segments_backward(
    data: Tensor, lengths: Tensor, total_length: int, max_length: int
) -> Tensor:
    """Undoes `pack_segments`. Entries that it cut are 0."""
    return _pack_segments_backward(data, lengths, total_length, max_length)[0]


@program(values=1)
def _stacked_jagged_to_dense(
    values: Value, lengths: Value, per_key: Value, total: Size, padding_value: Operand
) -> Value:
    """All keys' padded tensors, end to end. `per_key` has each key's offset and cap."""
    lengths.expect(2).expect_size(0, per_key.size(1), "the number of max_lengths_per_key")
    stride = lengths.size(1)
    source = Rows.by_lengths(values, dense.flatten(lengths))
    starts = source.offsets()

    def cap(t: Value, _: Value) -> Value:
        given, start = per_key[0, t], starts[t * stride]
        message = "offset_per_key[{}] is {}, but the keys before it have {} values"
        require(given.equals(start), message, t, given, start)
        return per_key[1, t]

    def pad(row: Row, x: Value) -> Value:
        return dense.pad(dense.head(x, minimum(x.size(), row.length)), [row.length], padding_value)

    padded = Rows.of_lengths(dense.flatten(dense.generate(lengths.sizes(), cap)), total)
    return padded.map(pad, (values, source), sizes=values.sizes(1))


@traceable
def stacked_jagged_2d_to_dense(
    values: Tensor,
    lengths: Tensor,
    offset_per_key: list[int],
    max_lengths_per_key: list[int],
    padding_value: int = 0,
) -> list[Tensor]:
    """Pads each key of a keyed batch to a length of its own."""
    expect_tensors(values=values, lengths=lengths)
    caps = list(max_lengths_per_key)
    if len(offset_per_key) != len(caps) + 1:
        raise CheckError(f"expected {len(caps) + 1} offset_per_key, but got {len(offset_per_key)}")
    per_key = table([*offset_per_key[:-1], *caps], torch.int64, values.device).view(2, len(caps))
    stride, padding = lengths.shape[-1], as_padding(padding_value, values)
    (flat,) = _stacked_jagged_to_dense(values, lengths, per_key, stride * sum(caps), padding)
    parts = flat.split_with_sizes([stride * cap for cap in caps])
    return [part.unflatten(0, (stride, cap)) for part, cap in zip(parts, caps, strict=True)]


@traceable
def stacked_jagged_1d_to_dense(
    values: Tensor,
    lengths: Tensor,
    offset_per_key: list[int],
    max_lengths_per_key: list[int],
    padding_value: int,
) -> list[Tensor]:
    """`stacked_jagged_2d_to_dense` for values of one axis."""
    return stacked_jagged_2d_to_dense(
        values, lengths, offset_per_key, max_lengths_per_key, padding_value
    )
