"""The ops that give a view, and how a write to each reaches its base."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from .. import layout, scalars, sizes
from ..errors import refusal
from ..graph import graph
from ..loops import convert, elementwise
from ..scalars import select
from ..sizes import Size
from ..values import Value
from .factories import checked_shape
from .indexing import read_at
from .registry import DECOMPOSITIONS, VIEWS, ViewRule, lowers

# PyTorch's end for `x[i:]`.
_OPEN_END = 1 << 62


def _reshaping(get: Callable[..., Value], *names: str) -> None:
    rule = ViewRule(get, lambda x, new, *_: layout.reshape(new, x.shape), lambda *_: True)
    VIEWS.update(dict.fromkeys(names, rule))


def _view(x: Value, shape: list[Size], *_: object) -> Value:
    if isinstance(shape, torch.dtype):
        raise refusal("map_rows cannot view a tensor as another type")
    if -1 in shape:
        total, known = sizes.product(x.shape), sizes.product(s for s in shape if s != -1)
        if known == 0 or shape.count(-1) > 1:
            raise refusal(f"cannot view the shape {list(x.shape)} as {shape}")
        shape = [sizes.floor_divide(total, known) if size == -1 else size for size in shape]
    return layout.reshape(x, shape)


def _squeeze(x: Value, dims: Sequence[int] | int | None = None) -> Value:
    listed = range(x.rank) if dims is None else [dims] if isinstance(dims, int) else dims
    return x.without(*(x.dim(dim) for dim in listed if x.rank and x.shape[x.dim(dim)] == 1))


_reshaping(_view, "view", "_unsafe_view", "_reshape_alias")
_reshaping(_squeeze, "squeeze")
_reshaping(lambda x, dim: x.unsqueezed(x.dim(dim, extra=1)), "unsqueeze")
_reshaping(lambda x: x, "alias", "lift_fresh")


def _permuting(name: str, get_order: Callable[..., Sequence[int]]) -> None:
    def put(x: Value, new: Value, *args: object) -> Value:
        return new.permuted(map(get_order(x, *args).index, range(x.rank)))

    VIEWS[name] = ViewRule(lambda x, *args: x.permuted(get_order(x, *args)), put)


def _order(x: Value, dims: Sequence[int]) -> list[int]:
    order = list(map(x.dim, dims))
    if sorted(order) != list(range(x.rank)):
        raise refusal(f"{dims} is not an order of the dimensions of {list(x.shape)}")
    return order


def _swapped(x: Value, a: int, b: int) -> list[int]:
    swap = {x.dim(a): x.dim(b), x.dim(b): x.dim(a)}
    return [swap.get(dim, dim) for dim in range(x.rank)]


_permuting("permute", _order)
_permuting("transpose", _swapped)
_permuting("t", lambda x: _swapped(x, 0, -1))


def _refuse_write(*_: object) -> NoReturn:
    raise refusal("cannot write to a view whose elements overlap; write to a clone()")


def _expand(x: Value, shape: Sequence[Size], implicit: bool = False) -> Value:
    own = [*[1] * (len(shape) - x.rank), *x.shape]
    checked_shape([b for a, b in zip(own, shape, strict=True) if a == 1 and b != -1])
    return layout.broadcast_to(x, [a if b == -1 else b for a, b in zip(own, shape, strict=True)])


def _put_expanded(x: Value, new: Value, *_: object) -> Value:
    is_same = sizes.product(x.shape) == sizes.product(new.shape)
    return layout.reshape(new, x.shape) if is_same else _refuse_write()


VIEWS["expand"] = ViewRule(_expand, _put_expanded)


def _clamped(bound: Size, size: Size) -> Size:
    """A slice's bound as a position in `[0, size]`."""
    if sizes.at_most(0, bound):
        return size if sizes.at_most(_OPEN_END, bound) else sizes.minimum(size, bound)
    if sizes.at_most(bound, -1):
        return size - sizes.minimum(size, -bound)
    memo, key = graph().memo, ("clamped", bound, size)
    if key not in memo:
        given, limit = scalars.of_size(bound), scalars.of_size(size)
        position = select(given < 0, given + limit, given).maximum(0).minimum(limit)
        memo[key] = sizes.data(position.name, upper=size)
    result: Size = memo[key]
    return result


def _window(
    x: Value, dim: int = 0, start: Size | None = None, end: Size | None = None, step: int = 1
) -> tuple[int, Size, Size, int]:
    dim = x.dim(dim)
    size = x.shape[dim]
    if not isinstance(step, int) or step < 1:
        raise refusal(f"expected a step that is a positive Python integer, but got {step}")
    first = 0 if start is None else _clamped(start, size)
    span = sizes.maximum((size if end is None else _clamped(end, size)) - first, 0)
    return dim, first, sizes.floor_divide(span + (step - 1), step), step


def _insert(x: Value, new: Value, dim: int, start: Size, size: Size, step: int = 1) -> Value:
    shape = [*x.shape[:dim], size, *x.shape[dim + 1 :]]
    new = layout.broadcast_to(convert(new, x.dtype), shape)
    if start == 0 and step == 1 and size == x.shape[dim]:
        return new
    if 0 in shape:
        return x
    x, new = layout.dense(x), layout.dense(new)
    operands = f"{new.name} into {x.name}{layout.window_text(x.shape, dim, start, size, step)}"
    name = graph().emit(f"tensor.insert_slice {operands} : {new.type} into {x.type}")
    return Value.of_tensor(name, x.dtype, x.shape)


@lowers("slice_scatter")
def _put_slice(x: Value, new: Value, *args: Any) -> Value:
    return _insert(x, new, *_window(x, *args))


def _is_leading(x: Value, dim: int = 0, *rest: object) -> bool:
    return all(size == 1 for size in x.shape[: x.dim(dim)]) and rest[2:] in ((), (1,))


VIEWS["slice"] = ViewRule(
    lambda x, *args: layout.narrow(x, *_window(x, *args)), _put_slice, _is_leading
)


def _position(index: Size, size: Size) -> Size:
    message = "index {} is out of range for a size of {}"
    graph().require_at_most(index + 1, size, message, index, size)
    graph().require_at_most(-index, size, message, index, size)
    if sizes.at_most(0, index) or sizes.at_most(index, -1):
        return index if sizes.at_most(0, index) else size + index
    return _clamped(index, size)


def _select(x: Value, dim: int, index: Size) -> Value:
    dim = x.dim(dim)
    return layout.narrow(x, dim, _position(index, x.shape[dim]), 1).without(dim)


@lowers("select_scatter")
def _put_selected(x: Value, new: Value, dim: int, index: Size) -> Value:
    dim = x.dim(dim)
    return _insert(x, new.unsqueezed(dim), dim, _position(index, x.shape[dim]), 1)


VIEWS["select"] = ViewRule(_select, _put_selected, _is_leading)


def _diagonal(x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    rows, columns = x.dim(dim1), x.dim(dim2)
    if rows == columns:
        raise refusal(f"a diagonal needs two dimensions, but got {rows} twice")
    x = x.permuted([*(dim for dim in range(x.rank) if dim not in (rows, columns)), rows, columns])
    starts = (max(-offset, 0), max(offset, 0))
    size = sizes.maximum(sizes.minimum(x.shape[-2] - starts[0], x.shape[-1] - starts[1]), 0)
    return read_at(x, [*x.shape[:-2], size], lambda *at: [*at[:-1], *(at[-1] + s for s in starts)])


@lowers("diagonal_scatter")
def _put_diagonal(x: Value, new: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    rows, columns = x.dim(dim1), x.dim(dim2)
    line, across = (rows, columns) if offset >= 0 else (columns, rows)
    size, zero = x.shape[line], scalars.constant(0, new.dtype)
    new = layout.pad(new, new.rank - 1, 0, size - new.shape[-1], zero, size)
    new = new.moved(new.rank - 1, line - (across < line)).unsqueezed(across)
    positions = (Value.positions(x.shape, dim) for dim in (rows, columns))
    return elementwise(lambda x, new, i, j: select((j - i).eq(offset), new, x), x, new, *positions)


VIEWS["diagonal"] = ViewRule(_diagonal, _put_diagonal)


def _unfold(x: Value, dim: int, size: int, step: int) -> Value:
    dim = x.dim(dim)
    if size < 0 or step < 1:
        raise refusal(f"unfold cannot take windows of {size} entries, {step} apart")
    graph().require_at_most(
        size, x.shape[dim], "no window of {} fits {} entries", size, x.shape[dim]
    )
    count = sizes.floor_divide(sizes.maximum(x.shape[dim] - size + step, 0), step)
    shape = [*x.shape[:dim], count, *x.shape[dim + 1 :], size]
    return read_at(x, shape, lambda *at: [*at[:dim], at[dim] * step + at[-1], *at[dim + 1 : -1]])


VIEWS["unfold"] = ViewRule(_unfold, _refuse_write)


@lowers("split_with_sizes", "unsafe_split_with_sizes", table=DECOMPOSITIONS)
def _split_with_sizes(x: torch.Tensor, parts: Sequence[int], dim: int = 0) -> list[torch.Tensor]:
    torch._check(sum(parts) == x.size(dim), lambda: f"{parts} do not add up to {x.size(dim)}")
    ends = list(itertools.accumulate(parts, initial=0))
    return [torch.ops.aten.slice(x, dim, start, end) for start, end in itertools.pairwise(ends)]


@lowers("split", "unsafe_split", table=DECOMPOSITIONS)
def _split(x: torch.Tensor, size: int, dim: int = 0) -> list[torch.Tensor]:
    starts = range(0, max(int(x.size(dim)), 1), size)
    return [torch.ops.aten.slice(x, dim, start, start + size) for start in starts]


@lowers("unbind", table=DECOMPOSITIONS)
def _unbind(x: torch.Tensor, dim: int = 0) -> list[torch.Tensor]:
    return [x.select(dim, index) for index in range(x.size(dim))]
