"""Ops that copy elements to other places."""

from collections.abc import Sequence
from functools import partial, reduce

import torch

from .. import layout, scalars, sizes
from ..errors import refusal
from ..graph import graph, tensor_type
from ..loops import convert, element, elementwise
from ..scalars import Scalar, select
from ..sizes import Size
from ..values import Axis, Value
from .factories import checked_shape
from .indexing import read_at
from .promotion import Operand, as_filling
from .registry import LOWERINGS, lowers


@lowers("cat")
def cat(parts: Sequence[Value], dim: int = 0) -> Value:
    dtype = reduce(torch.promote_types, (part.dtype for part in parts))
    # PyTorch lets an empty vector stand for nothing.
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]
    dim = parts[0].dim(dim)
    if any(part.rank != parts[0].rank for part in parts):
        raise refusal(f"cannot join the shapes {[list(part.shape) for part in parts]}")
    columns = zip(*(part.shape for part in parts), strict=True)
    shape = [
        sum(own) if d == dim else reduce(graph().require_equal, own)
        for d, own in enumerate(columns)
    ]
    parts = [convert(part, dtype) for part in [p for p in parts if p.shape[dim] != 0] or parts[:1]]
    if len(parts) == 1:
        return parts[0]
    parts = [
        layout.dense(layout.broadcast_to(p, [*shape[:dim], p.shape[dim], *shape[dim + 1 :]]))
        for p in parts
    ]
    names, types = ", ".join(p.name for p in parts), ", ".join(p.type for p in parts)
    name = graph().emit(
        f"tensor.concat dim({dim}) {names} : ({types}) -> {tensor_type(shape, dtype)}"
    )
    return Value.of_tensor(name, dtype, shape)


@lowers("stack")
def _stack(parts: Sequence[Value], dim: int = 0) -> Value:
    dim = parts[0].dim(dim, extra=1)
    return cat([part.unsqueezed(dim) for part in parts], dim)


@lowers("constant_pad_nd")
def _pad(x: Value, amounts: Sequence[Size], value: Operand = 0) -> Value:
    fill = element(as_filling(value, x.dtype))
    for dim, low, high in zip(reversed(range(x.rank)), amounts[::2], amounts[1::2], strict=False):
        size = x.shape[dim] + low + high
        # A negative amount cuts.
        start = sizes.maximum(-low, 0)
        kept = x.shape[dim] - start - sizes.maximum(-high, 0)
        graph().require_at_most(0, size, "padding gives the size {}", size)
        start, kept = sizes.minimum(start, x.shape[dim]), sizes.maximum(kept, 0)
        before = sizes.minimum(sizes.maximum(low, 0), size)
        x = layout.pad(
            layout.narrow(x, dim, start, kept), dim, before, size - before - kept, fill, size
        )
    return x


@lowers("flip")
def _flip(x: Value, dims: Sequence[int]) -> Value:
    ends = {dim: scalars.of_size(x.shape[dim] - 1) for dim in map(x.dim, dims) if x.rank}
    return read_at(
        x, x.shape, lambda *at: [ends[d] - i if d in ends else i for d, i in enumerate(at)]
    )


@lowers("roll")
def _roll(x: Value, shifts: Sequence[Size], dims: Sequence[int] = ()) -> Value:
    if not dims:
        return layout.reshape(
            _roll(layout.reshape(x, [sizes.product(x.shape)]), shifts, [0]), x.shape
        )
    for shift, dim in zip(shifts, map(x.dim, dims), strict=True):
        size = x.shape[dim]
        if isinstance(shift, int) and isinstance(size, int):
            moved: Size = shift % max(size, 1)
        else:
            limit = scalars.of_size(size)
            moved = sizes.data(
                (scalars.of_size(shift) % limit.maximum(1)).minimum(limit).name, size
            )
        rest = size - moved
        x = cat([layout.narrow(x, dim, rest, moved), layout.narrow(x, dim, 0, rest)], dim)
    return x


@lowers("repeat")
def _repeat(x: Value, counts: Sequence[Size]) -> Value:
    x = x.unsqueezed(*range(len(checked_shape(counts)) - x.rank))
    return x.with_dims(
        (Axis(count, None), *axes) for count, axes in zip(counts, x.dims, strict=True)
    )


def _triangle(is_lower: bool, x: Value, diagonal: Size = 0) -> Value:
    def formula(x: Scalar, i: Scalar, j: Scalar, shift: Scalar) -> Scalar:
        return select(j <= i + shift if is_lower else j >= i + shift, x, 0)

    positions = (Value.positions(x.shape[-2:], dim) for dim in (0, 1))
    return elementwise(formula, x, *positions, as_filling(diagonal, torch.int64))


LOWERINGS["tril"] = partial(_triangle, True)
LOWERINGS["triu"] = partial(_triangle, False)
