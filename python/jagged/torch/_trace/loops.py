"""Maps, reductions and products of values, each as one `linalg.generic`."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal

import torch

from . import layout, scalars, sizes
from .graph import graph
from .scalars import Number, Scalar, is_float, widened
from .sizes import Ragged, Size
from .values import Axis, Read, Value, generic, proper, without_units

Combiner = Literal["sum", "prod", "max", "min"]


def _varies(x: Value, dim: int) -> bool:
    return any(axis.position is not None for axis in proper(x.dims[dim]))


def _is_scores(x: Value) -> bool:
    return sum(isinstance(size, Ragged) for size in x.extents) > 1


def _align(values: list[Value], dim: int, is_single: bool) -> list[Value]:
    """Gives `dim` the same axes in all values that vary along it."""
    users = {i: proper(x.dims[dim]) for i, x in enumerate(values) if _varies(x, dim)}
    finest = max(users.values(), key=len, default=())
    parts = [axis.size for axis in finest]
    agree = all([axis.size for axis in axes] == parts for axes in users.values())
    if len(parts) < 2 or (agree and not is_single):
        return values
    # Merging would hide a row's axis, repeat the entries of a broadcast, or keep attention from
    # being tiled.
    has_scores = any(_is_scores(values[i]) for i, axes in users.items() if len(axes) > 1)
    if not is_single and (
        has_scores or any(isinstance(a.size, Ragged) or a.position is None for a in finest)
    ):
        split = [layout.factored(x, dim, parts) if i in users else x for i, x in enumerate(values)]
        if all(split):
            return [x for x in split if x]
    return [layout.isolate(x, dim)[0] if i in users else x for i, x in enumerate(values)]


def _loop(
    payload: Callable[..., Scalar],
    values: list[Value],
    dtype: torch.dtype,
    reduced: Collection[int] = (),
    start: Number | None = None,
) -> Value:
    """Runs `payload` over values of one shape. The result lacks the `reduced` dimensions."""
    shape = values[0].shape
    is_product = bool(reduced) and len(values) > 1
    for dim in range(len(shape)):
        # A product's schedule contracts one loop.
        values = _align(values, dim, is_single=is_product and dim in reduced)
    values = [without_units(x) for x in values]

    # Each axis along which some value varies is a loop, known by its dimension and place there.
    axes = [
        next((x.dims[dim] for x in values if _varies(x, dim)), values[0].dims[dim])
        for dim in range(len(shape))
    ]
    places = [
        {
            a.position: (dim, i)
            for dim, own in enumerate(x.dims)
            for i, a in enumerate(own)
            if a.position is not None
        }
        for x in values
    ]
    reads = [[place[position] for position in range(len(place))] for place in places]
    stored = [read for x, read in zip(values, reads, strict=True) if x.form == "tensor"]
    if any(
        all((dim, i) not in read for read in stored)
        for dim in reduced
        for i in range(len(axes[dim]))
    ):
        # Only a tensor can give a reduced loop its size.
        return _loop(payload, [layout.in_order(values[0]), *values[1:]], dtype, reduced, start)
    loops = sorted({loop for read in reads for loop in read})
    loops = next((read for read in stored if len(read) == len(loops)), loops)
    output = [loop for loop in loops if loop[0] not in reduced]
    ragged = [(dim, i) for dim, i in output if isinstance(axes[dim][i].size, Ragged)]
    if is_product and len(ragged) == 1:
        # Only then can the result be that of a region.
        output.sort(key=lambda loop: loop not in ragged)

    dims = tuple(
        tuple(
            Axis(a.size, output.index((dim, i)) if (dim, i) in output else None)
            for i, a in enumerate(own)
        )
        for dim, own in enumerate(axes)
        if dim not in reduced
    )
    if all(x.form == "scalar" for x in values) and start is None:
        result = payload(*(Scalar(x.name, x.dtype) for x in values)).to(dtype)
        return Value.of_scalar(result).with_dims(dims)
    extents: list[Size] = [axes[dim][i].size for dim, i in loops]
    operands = [
        Read(x, list(map(loops.index, read))) for x, read in zip(values, reads, strict=True)
    ]
    kept = list(map(loops.index, output))
    name = generic(extents, operands, kept, dtype, payload, start)
    return Value(name, dtype, tuple(extents[loop] for loop in kept), dims)


def _wide(elements: Sequence[Scalar]) -> list[Scalar]:
    return [element.to(widened(element.dtype or torch.int64)) for element in elements]


def elementwise(
    formula: Callable[..., Scalar], *values: Value, dtype: torch.dtype | None = None
) -> Value:
    """Broadcasts, and computes in at least f32. By default the result has the first one's type."""
    shape = layout.broadcast_shapes(*(x.shape for x in values))
    operands = [layout.broadcast_to(x, shape) for x in values]
    return _loop(lambda *elements: formula(*_wide(elements)), operands, dtype or values[0].dtype)


def convert(x: Value, dtype: torch.dtype | None) -> Value:
    if dtype is None or dtype is x.dtype:
        return x
    result = _loop(lambda element: element, [x], dtype)
    if is_float(x.dtype) and widened(x.dtype) is dtype and x.form == "tensor":
        graph().memo["narrow", result.name] = without_units(x)
    return result


def widen(x: Value) -> Value:
    """For a value that one op reads several times, so that its gradient is summed in f32."""
    return convert(x, widened(x.dtype))


def stop_gradient(x: Value) -> Value:
    if not is_float(x.dtype):
        return x
    type = Scalar(x.name, x.dtype).type if x.form == "scalar" else x.type
    return replace(x, name=graph().emit(f"jagged.stop_gradient {x.name} : {type}"))


def lowest(dtype: torch.dtype) -> Number:
    return (
        -math.inf if is_float(dtype) else False if dtype is torch.bool else torch.iinfo(dtype).min
    )


def highest(dtype: torch.dtype) -> Number:
    return math.inf if is_float(dtype) else True if dtype is torch.bool else torch.iinfo(dtype).max


def reduce(
    combiner: Combiner,
    x: Value,
    dims: Collection[int],
    term: Callable[[Scalar], Scalar] = lambda element: element,
    dtype: torch.dtype | None = None,
) -> Value:
    """Combines `term` of the elements, and keeps `dims` with size 1. The result is at least f32."""
    dtype = dtype or x.dtype
    wide = torch.int32 if dtype is torch.bool else widened(dtype)
    combine, start = {
        "sum": (Scalar.__add__, 0),
        "prod": (Scalar.__mul__, 1),
        "max": (Scalar.maximum, lowest(dtype)),
        "min": (Scalar.minimum, highest(dtype)),
    }[combiner]
    if all(x.shape[dim] == 1 for dim in dims):
        return elementwise(term, x, dtype=wide)

    def payload(partial: Scalar, element: Scalar) -> Scalar:
        return combine(partial, term(*_wide([element])).to(wide))

    return _loop(payload, [x], wide, dims, start).unsqueezed(*dims)


def _contract(a: Value, b: Value, dim: int) -> Value:
    """Broadcasts, multiplies and sums along `dim`, in at least f32."""
    wide = widened(a.dtype)
    shape = layout.broadcast_shapes(a.shape, b.shape)
    factors = [layout.broadcast_to(x, shape) for x in (a, b)]
    if shape[dim] == 1:
        return elementwise(lambda p, q: p * q, *factors, dtype=wide).without(dim)
    return _loop(lambda partial, p, q: partial + p.to(wide) * q.to(wide), factors, wide, [dim], 0)


def _narrowest(x: Value) -> Value:
    """A product of widened operands is exact without the copies, and can use tensor cores."""
    narrow = graph().memo.get(("narrow", x.name))
    return replace(x, name=narrow.name, dtype=narrow.dtype) if narrow else x


def matmul(a: Value, b: Value) -> Value:
    """The product of `[..., m, k]` and `[..., k, n]`, in at least f32."""
    graph().require_equal(a.shape[-1], b.shape[-2])
    rows = _narrowest(a).unsqueezed(a.rank - 1)
    columns = _narrowest(b).moved(b.rank - 1, b.rank - 2).unsqueezed(b.rank - 2)
    return _contract(rows, columns, a.rank)


def note_factors(product: Value, a: Value, b: Value) -> None:
    """Lets a later sum of `a * b` be a product of attention."""
    if _is_scores(product) and is_float(product.dtype) and a.dtype is b.dtype:
        graph().memo["factors", product] = a, b


def sum_as_product(x: Value, dim: int) -> Value | None:
    """The sum along `dim`, if `x` is the terms of a matrix product that was written out."""
    factors = graph().memo.get(("factors", x))
    if not factors:
        return None
    a, b = (_narrowest(factor).unsqueezed(*range(x.rank - factor.rank)) for factor in factors)
    in_a, in_b = ({d for d in range(x.rank) if _varies(factor, d)} for factor in (a, b))
    is_product = dim in in_a & in_b and in_a - in_b and in_b - in_a
    return _contract(a, b, dim).unsqueezed(dim) if is_product else None


def count(shape: Sequence[Size], dims: Collection[int], dtype: torch.dtype) -> Scalar:
    """The number of elements that a reduction over `dims` combines."""
    return scalars.of_size(sizes.product(shape[dim] for dim in dims)).to(widened(dtype))


def element(x: Value) -> Scalar:
    """The only element of `x`."""
    x = layout.reshape(x, [])
    if x.form == "scalar":
        return Scalar(x.name, x.dtype)
    x = layout.dense(x)
    return Scalar(graph().emit(f"tensor.extract {x.name}[] : {x.type}", pinned=True), x.dtype)
