"""Ops on dense tensors, for a function or for the body of a `map_rows`."""

import math
from collections.abc import Callable, Sequence

from .values import (
    Operand,
    Shape,
    Size,
    Value,
    block,
    braces,
    constant,
    dynamic,
    full,
    index,
    join,
    promote,
    require,
    scalar,
    shape_of,
    write,
)


def _mixed(sizes: Sequence[Size]) -> str:
    return f"[{join(size if isinstance(size, int) else index(size) for size in sizes)}]"


def _region(rank: int, element: Callable[..., Value]) -> tuple[Value, str]:
    at = [Value("index") for _ in range(rank)]
    with block() as lines:
        write(f"^bb0({join(f'{i}: index' for i in at)}):")
        value = element(*at)
        write(f"tensor.yield {value} : {value.type}")
    return value, braces(lines)


def generate(sizes: Sequence[Size], element: Callable[..., Value]) -> Value:
    """The tensor whose entry `[i, j, ...]` is `element(i, j, ...)`."""
    operands = dynamic(sizes)
    value, region = _region(len(sizes), element)
    result = Value(value.dtype, shape_of(sizes), value.label)
    return result.define(f"tensor.generate {operands} {region} : {result.type}")


def arange(size: Size, dtype: str) -> Value:
    return generate([size], lambda i: i.to(dtype))


def window(x: Value, starts: Sequence[Size], sizes: Sequence[Size]) -> Value:
    """A slice of the leading axes, which keeps the others whole."""
    starts = [*starts, *[0] * (x.rank - len(starts))]
    sizes = [*sizes, *x.sizes(len(sizes))]
    result = Value(x.dtype, shape_of(sizes), x.label)
    bounds = f"{_mixed(starts)} {_mixed(sizes)} {_mixed([1] * x.rank)}"
    return result.define(f"tensor.extract_slice {x}{bounds} : {x.type} to {result.type}")


def head(x: Value, *sizes: Size) -> Value:
    return window(x, [], sizes)


def pad(x: Value, sizes: Sequence[Size], fill: Operand = 0, before: Size = 0) -> Value:
    """Extends the leading axes to `sizes`, with `before` of the new entries in front on axis 0."""
    low = [before, *[0] * (x.rank - 1)]
    high = [index(size) - x.size(axis) - low[axis] for axis, size in enumerate(sizes)]
    bounds = f"low{_mixed(low)} high{_mixed([*high, *[0] * (x.rank - len(sizes))])}"
    element = scalar(fill, x.dtype)
    _, region = _region(x.rank, lambda *_: element)
    result = Value(x.dtype, (None,) * len(sizes) + x.shape[len(sizes) :], x.label)
    return result.define(f"tensor.pad {x} {bounds} {region} : {x.type} to {result.type}")


def concat(parts: Sequence[Value], axis: int = 0) -> Value:
    shape = (*parts[0].shape[:axis], None, *parts[0].shape[axis + 1 :])
    result = Value(parts[0].dtype, shape, parts[0].label)
    types = f"({join(part.type for part in parts)}) -> {result.type}"
    return result.define(f"tensor.concat dim({axis}) {join(parts)} : {types}")


def _groups(rank: int, axis: int, count: int) -> list[list[int]]:
    """Each axis on its own, but for the `count` from `axis` on."""
    axes = [[i] for i in range(rank)]
    axes[axis : axis + count] = [list(range(axis, axis + count))]
    return axes


def _merged(shape: Shape) -> int | None:
    return None if None in shape else math.prod(size or 0 for size in shape)


def merge(x: Value, axis: int, count: int) -> Value:
    """Makes `count` axes one."""
    if count == 1:
        return x
    size = _merged(x.shape[axis : axis + count])
    result = Value(x.dtype, (*x.shape[:axis], size, *x.shape[axis + count :]), x.label)
    groups = _groups(x.rank, axis, count)
    return result.define(f"tensor.collapse_shape {x} {groups} : {x.type} into {result.type}")


def flatten(x: Value) -> Value:
    x.size(0)  # Refuses a tensor without axes.
    return merge(x, 0, x.rank)


def split(x: Value, axis: int, sizes: Sequence[Size]) -> Value:
    """Makes one axis several."""
    x = x.with_shape((*x.shape[:axis], _merged(shape_of(sizes)), *x.shape[axis + 1 :]))
    every = [*map(x.size, range(axis)), *sizes, *x.sizes(axis + 1)]
    result = Value(x.dtype, shape_of(every), x.label)
    groups = f"{_groups(len(every), axis, len(sizes))} output_shape {_mixed(every)}"
    return result.define(f"tensor.expand_shape {x} {groups} : {x.type} into {result.type}")


def zeros(sizes: Sequence[Size], dtype: str) -> Value:
    return full(sizes, constant(0, dtype))


def transpose(x: Value, *order: int) -> Value:
    init = zeros([x.size(axis) for axis in order], x.dtype)
    operands = f"ins({x} : {x.type}) outs({init} : {init.type})"
    return init.like().define(f"linalg.transpose {operands} permutation = {list(order)}")


def einsum(equation: str, lhs: Value, rhs: Value) -> Value:
    """A product of two tensors. Its result has at least the precision of f32."""
    *terms, output = equation.replace("->", ",").split(",")
    sizes = {
        letter: operand.size(axis)
        for term, operand in zip(terms, (lhs, rhs), strict=True)
        for axis, letter in enumerate(term)
    }
    dtype = "f64" if "f64" in (lhs.dtype, rhs.dtype) else "f32"
    init = zeros([sizes[letter] for letter in output], dtype)
    maps = join(f"affine_map<({join(sizes)}) -> ({join(term)})>" for term in (*terms, output))
    operands = f"ins({lhs}, {rhs} : {lhs.type}, {rhs.type}) outs({init} : {init.type})"
    return init.like().define(f"linalg.contract indexing_maps = [{maps}] {operands} -> {init.type}")


def softmax(x: Value, axis: int) -> Value:
    init = zeros(x.sizes(), x.dtype)
    operands = f"ins({x} : {x.type}) outs({init} : {init.type})"
    return x.like().define(f"linalg.softmax dimension({axis}) {operands} -> {x.type}")


def sqrt(x: Value) -> Value:
    return x.like().define(f"math.sqrt {x} : {x.type}")


def cumsum(kind: str, x: Value, axis: int = 0) -> Value:
    shape = (*x.shape[:axis], None if kind == "complete" else x.shape[axis], *x.shape[axis + 1 :])
    result = Value(x.dtype, shape, x.label)
    return result.define(f"jagged.cumsum {kind} {x} axis {axis} : {x.type} -> {result.type}")


def gather(source: Value, indices: Value) -> Value:
    indices.expect(integers=True)
    result = Value(source.dtype, indices.shape + source.shape[1:], source.label)
    types = f"{source.type}, {indices.type} -> {result.type}"
    return result.define(f"jagged.gather {source}[{indices}] : {types}")


def scatter_add(updates: Value, size: Size, indices: Value) -> Value:
    """Adds `updates` into `size` entries that start as 0."""
    dest = zeros([size, *updates.sizes(indices.expect(integers=True).rank)], updates.dtype)
    types = f"{updates.type}, {dest.type}, {indices.type} -> {dest.type}"
    return dest.like().define(f"jagged.scatter_add {updates} into {dest}[{indices}] : {types}")


def invert(order: Value) -> Value:
    """The inverse of a permutation."""
    size = order.size()
    sources = scatter_add(generate([size], lambda i: (i + 1).to(order.dtype)), size, order)

    def source(i: Value) -> Value:
        require(sources[i] > 0, f"{order.label} is no permutation, as it lacks {{}}", i)
        return sources[i] - 1

    return generate([size], source)


def sort(keys: Value, descending: bool = False) -> tuple[Value, Value]:
    """The sorted keys and their old positions, along axis 0."""
    values, order = keys.like(), keys.like("i64")
    op = f"jagged.sort {'descending ' if descending else ''}{keys}"
    write(f"{values}, {order} = {op} : {keys.type} -> {values.type}, {order.type}")
    return values, order


def compact(values: Value, mask: Value) -> Value:
    result = values.like()
    types = f"{values.type}, {mask.type} -> {result.type}"
    return result.define(f"jagged.compact {values} by {mask} : {types}")


def same_entries(first: Value, *others: Value, skip: int = 1) -> list[Value]:
    """Checks that entries, past `skip` axes of `others`, have one shape, and promotes them."""
    for other in others:
        other.expect(first.rank - 1 + skip)
        for axis in range(1, first.rank):
            other.expect_size(axis - 1 + skip, first.size(axis), f"axis {axis} of {first.label}")
    return promote(first, *(x.with_shape(x.shape[:skip] + first.shape[1:]) for x in others))


def stack(sizes: Sequence[Size]) -> Value:
    """A list of integers as a tensor."""
    entries, listed = join(scalar(size, "i64") for size in sizes), Value("i64", (len(sizes),))
    return listed.define(f"tensor.from_elements {entries} : {listed.type}").with_shape((None,))
