"""The container of a batch of rows."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils import _pytree as pytree

from jagged import CheckError
from jagged.torch import ops
from jagged.torch._modes import has_data, refuse_jit_trace

if TYPE_CHECKING:
    import pyarrow


class Jagged:
    """A batch of rows of different lengths: row b is `values[offsets[b]:offsets[b + 1]]`.

    The constructor keeps both tensors as they are and reads neither. Whatever reads the offsets
    checks them.
    """

    __module__ = "jagged.torch"

    def __init__(self, values: Tensor, offsets: Tensor) -> None:
        check_parts(values, offsets, "offsets")
        if guard_or_false(offsets.shape[0] == 0):
            raise ValueError("offsets needs one entry more than there are rows, but is empty")
        self._values = values
        self._offsets = offsets

    @staticmethod
    def from_lengths(values: Tensor, lengths: Tensor) -> Jagged:
        """Cuts `values` into consecutive rows. The offsets get the type of `lengths`."""
        check_parts(values, lengths, "lengths")
        return assemble(values, _offsets_of(lengths))

    @staticmethod
    def from_row_ids(values: Tensor, row_ids: Tensor, num_rows: int | None = None) -> Jagged:
        """Puts `values[i]` in row `row_ids[i]`, in order. Values with sorted ids are not copied."""
        check_parts(values, row_ids, "row_ids")
        _check_count("row ids", row_ids.shape[0], values.shape[0])
        if not has_data(row_ids) or bool((row_ids.diff() < 0).any()):
            row_ids, order = row_ids.sort(stable=True)
            values = values[order]
        if num_rows is None:
            num_rows = int(row_ids[-1]) + 1 if row_ids.shape[0] else 0
        elif not isinstance(num_rows, (int, torch.SymInt)):
            num_rows = operator.index(num_rows)
        if has_data(row_ids) and row_ids.shape[0]:
            for row in (int(row_ids[0]), int(row_ids[-1])):
                if not 0 <= row < num_rows:
                    raise CheckError(f"row_ids holds {row}, but there are {max(num_rows, 0)} rows")
        if guard_or_false(num_rows < 0):
            raise ValueError(f"num_rows must not be negative, but is {num_rows}")
        rows = torch.arange(num_rows + 1, dtype=row_ids.dtype, device=row_ids.device)
        narrow = row_ids.dtype == torch.int32
        return assemble(values, torch.searchsorted(row_ids.contiguous(), rows, out_int32=narrow))

    @staticmethod
    def from_list(rows: Iterable[Tensor]) -> Jagged:
        """Joins tensors that differ only in their first size. Empty ones don't decide the type."""
        rows = list(rows)
        if not rows:
            raise ValueError("from_list needs at least one row, which gives the type")
        for index, row in enumerate(rows):
            if not isinstance(row, Tensor):
                raise TypeError(f"row {index} must be a tensor, but is a {type(row).__name__}")
            if row.dim() == 0 or row.shape[1:] != rows[0].shape[1:]:
                raise ValueError(
                    f"rows need a first axis and equal other sizes, but row {index} has shape "
                    f"{list(row.shape)} and row 0 has {list(rows[0].shape)}"
                )
        lengths = torch.tensor([row.shape[0] for row in rows], device=rows[0].device)
        return Jagged.from_lengths(join_rows(rows), lengths)

    @staticmethod
    def from_padded(padded: Tensor, lengths: Tensor, total: int | None = None) -> Jagged:
        """Takes the first `lengths[b]` entries of each `padded[b]`; those past its end are 0.

        `total`, the sum of the lengths, saves the wait for the device. A larger one leaves slack.
        """
        check_parts(padded, lengths, "lengths")
        if padded.dim() < 2:
            raise ValueError(f"padded must be [B, N, ...], but has shape {list(padded.shape)}")
        offsets = _offsets_of(lengths)
        return assemble(ops.dense_to_jagged(padded, [offsets], total)[0], offsets)

    @staticmethod
    def from_nested(nested: Tensor) -> Jagged:
        """Converts a nested tensor. One of layout `torch.jagged` without holes is not copied."""
        if not isinstance(nested, Tensor) or not nested.is_nested:
            raise TypeError(f"expected a nested tensor, but got a {type(nested).__name__}")
        parts: Any = nested
        if nested.layout != torch.jagged or parts.lengths() is not None:
            return Jagged.from_list(nested.unbind())
        if parts._ragged_idx != 1:
            raise ValueError(f"the ragged axis must be axis 1, but the shape is {nested.shape}")
        return Jagged(parts.values(), parts.offsets())

    @staticmethod
    def from_arrow(array: pyarrow.Array | pyarrow.ChunkedArray) -> Jagged:
        """Shares the memory of an Arrow list array, whose fixed-size lists become dense axes."""
        from jagged.torch import _arrow

        return Jagged(*_arrow.from_arrow(array))

    def values(self) -> Tensor:
        """The rows, end to end: `[L, ...]`."""
        return self._values

    def offsets(self) -> Tensor:
        """Where each row starts, and where the last ends: `[B + 1]`."""
        return self._offsets

    def lengths(self) -> Tensor:
        """The length of each row: `[B]`."""
        return self._offsets[1:] - self._offsets[:-1]

    @property
    def dtype(self) -> torch.dtype:
        return self._values.dtype

    @property
    def device(self) -> torch.device:
        return self._values.device

    def with_values(self, values: Tensor) -> Jagged:
        """The same rows, holding other values."""
        check_parts(values, self._offsets, "offsets")
        _check_count("values", values.shape[0], self._values.shape[0])
        return assemble(values, self._offsets)

    def unbind(self) -> tuple[Tensor, ...]:
        """A view of each row."""
        bounds = self._read_offsets(0, len(self))
        lengths = [end - start for start, end in pairwise(bounds)]
        return tuple(self._values[bounds[0] : bounds[-1]].split_with_sizes(lengths))

    def to_padded(self, length: int | None = None, padding_value: float = 0) -> Tensor:
        """Pads or cuts each row to `length`, by default the longest row's: `[B, length, ...]`."""
        if length is None:
            longest: Any = torch.nn.functional.pad(self.lengths(), (1, 0)).max().item()
            length = longest
        return ops.jagged_to_padded_dense(self._values, [self._offsets], [length], padding_value)

    def to_nested(self) -> Tensor:
        """A nested tensor of layout `torch.jagged` that shares the values."""
        # Ops on nested tensors would count the values outside every row.
        rows = self[:] if has_data(self._offsets) else self
        return torch.nested.nested_tensor_from_jagged(rows._values, rows._offsets)

    def to_arrow(self) -> pyarrow.Array:
        """An Arrow list array, which shares the memory of contiguous values on the CPU."""
        from jagged.torch import _arrow

        self._read_offsets(0, len(self))
        return _arrow.to_arrow(self._values, self._offsets)

    def to(self, *args: Any, **kwargs: Any) -> Jagged:
        """`Tensor.to` on the values. The offsets follow them to their device."""
        values = self._values.to(*args, **kwargs)
        non_blocking = kwargs.get("non_blocking", False)
        return assemble(values, self._offsets.to(values.device, non_blocking=non_blocking))

    def pin_memory(self) -> Jagged:
        """A copy in page-locked memory. A `DataLoader` with `pin_memory=True` calls this."""
        return assemble(self._values.pin_memory(), self._offsets.pin_memory())

    def record_stream(self, stream: torch.Stream) -> None:
        """`Tensor.record_stream` on the values and the offsets."""
        self._values.record_stream(stream)
        self._offsets.record_stream(stream)

    def __len__(self) -> int:
        return self._offsets.shape[0] - 1

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.unbind())

    @overload
    def __getitem__(self, index: int) -> Tensor: ...
    @overload
    def __getitem__(self, index: slice | Tensor | Sequence[int]) -> Jagged: ...
    def __getitem__(self, index: Any) -> Tensor | Jagged:
        """A view of a row or of consecutive rows, or a copy of those in a list, tensor or mask."""
        if isinstance(index, slice):
            rows = range(len(self))[index]
            return self._slice(rows.start, len(rows)) if rows.step == 1 else self[list(rows)]
        if isinstance(index, tuple):
            raise IndexError("a Jagged takes one index, of rows; write x[b][i] for x[b, i]")
        if isinstance(index, np.ndarray):  # It may have negative strides, or no axis.
            index = index.tolist()
        if isinstance(index, (list, range)):
            return self._select(torch.tensor(index, dtype=None if len(index) else torch.int64))
        if isinstance(index, Tensor) and index.dim() > 0:
            return self._select(index)
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for {len(self)} rows")
        return self._slice(row % len(self), 1)._values

    def __repr__(self) -> str:
        if not isinstance(self._values, Tensor) or not isinstance(self._offsets, Tensor):
            return f"Jagged({self._values!r}, {self._offsets!r})"
        shape = ", ".join(map(str, [self._offsets.shape[0] - 1, "*", *self._values.shape[1:]]))
        summary = f"shape=[{shape}], total={self._values.shape[0]}, dtype={self.dtype}"
        if self.device.type != "cpu":
            summary += f", device='{self.device}'"
        if self._values.requires_grad:
            summary += ", requires_grad=True"
        if not (has_data(self._values) and has_data(self._offsets)):
            return f"Jagged({summary})"
        try:
            return f"Jagged({self._format_rows()}, {summary})"
        except CheckError as error:
            return f"Jagged(<{error}>, {summary})"

    def _format_rows(self) -> str:
        count, edge = len(self), 3
        shown = range(count) if count <= 2 * edge else [*range(edge), *range(count - edge, count)]
        texts = [_format_row(self[row].detach()) for row in shown]
        if count > 2 * edge:
            texts.insert(edge, "...")
        one_line = ", ".join(texts)
        if len(one_line) <= 60 and "\n" not in one_line:
            return f"[{one_line}]"
        return "[" + ",\n        ".join(texts) + "]"

    def _read_offsets(self, first: int, count: int) -> list[int]:
        """The checked bounds of `count` rows, on the host."""
        bounds: list[int] = self._offsets[first : first + count + 1].tolist()
        total = self._values.shape[0]
        for position, (low, offset) in enumerate(pairwise([0, *bounds]), first):
            if not low <= offset <= total:
                raise CheckError(f"offsets[{position}] is {offset}, not in {low}..{total}")
        return bounds

    def _slice(self, first: int, count: int) -> Jagged:
        bounds = self._read_offsets(first, count)
        offsets = self._offsets if count == len(self) else self._offsets[first : first + count + 1]
        values = self._values[bounds[0] : bounds[-1]]
        return assemble(values, offsets - bounds[0] if bounds[0] else offsets)

    def _select(self, index: Tensor) -> Jagged:
        if index.dim() != 1:
            raise IndexError(f"an index of rows has one axis, but got shape {list(index.shape)}")
        # Indexing resolves masks and negative indices, and refuses what is out of range.
        rows = torch.arange(self._offsets.shape[0] - 1, device=index.device)[index].to(self.device)
        source = self[:] if has_data(self._offsets) else self
        return Jagged.from_lengths(*ops.jagged_index_select(source._values, source.lengths(), rows))


def assemble(values: Tensor, offsets: Tensor) -> Jagged:
    """A `Jagged` of parts that need no check, or that are a pytree's placeholders."""
    result = object.__new__(Jagged)
    result._values = values
    result._offsets = offsets
    return result


def join_rows(rows: Sequence[Tensor]) -> Tensor:
    """`torch.cat`, but `torch.tensor([])`, which holds floats, does not round the others' ids."""
    is_empty = [guard_or_false(row.shape[0] == 0) for row in rows]
    dtype = rows[0 if all(is_empty) else is_empty.index(False)].dtype
    return torch.cat([row.to(dtype) if is_empty[i] else row for i, row in enumerate(rows)])


def _check_count(what: str, found: int, expected: int) -> None:
    if guard_or_false(found != expected):
        raise ValueError(f"expected {expected} {what}, but got {found}")


def check_parts(values: Tensor, structure: Tensor, name: str) -> None:
    refuse_jit_trace()
    for label, part in (("values", values), (name, structure)):
        if not isinstance(part, Tensor):
            raise TypeError(f"{label} must be a tensor, but is a {type(part).__name__}")
        if part.is_nested or part.layout != torch.strided:
            raise TypeError(f"{label} must be an ordinary tensor, but is nested or sparse")
    if values.dim() == 0:
        raise ValueError("values needs at least one axis, but is a scalar")
    if structure.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be int32 or int64, but is {structure.dtype}")
    if structure.dim() != 1:
        raise ValueError(f"{name} must have one axis, but has shape {list(structure.shape)}")
    if values.device != structure.device:
        raise ValueError(f"values is on {values.device}, but {name} is on {structure.device}")


def _offsets_of(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0, dtype=lengths.dtype), (1, 0))


def _format_row(row: Tensor) -> str:
    return torch._tensor_str._tensor_str(row, len("Jagged(["))  # type: ignore[no-any-return]


pytree.register_pytree_node(
    Jagged,
    lambda x: ([x._values, x._offsets], None),
    lambda parts, _: assemble(*parts),
    serialized_type_name="jagged.torch.Jagged",
    flatten_with_keys_fn=lambda x: (
        [(pytree.GetAttrKey("_values"), x._values), (pytree.GetAttrKey("_offsets"), x._offsets)],
        None,
    ),
)
torch.serialization.add_safe_globals([Jagged])
