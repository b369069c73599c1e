"""Reductions, scans and sorts.

PyTorch refuses some reductions of nothing. Here an empty row must not fail its batch: its maximum
and minimum are the type's lowest and highest value, and its argmax is -1.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import torch

from .. import layout, loops, sizes
from ..graph import graph
from ..loops import Combiner, convert, elementwise, reduce
from ..scalars import Scalar, is_float, select, widened
from ..sizes import Ragged, Size
from ..values import Value, empty
from .factories import checked_shape
from .promotion import apply, floating
from .registry import LOWERINGS, lowers

Dims: TypeAlias = Sequence[int] | int | None


def _dims(x: Value, dims: Dims) -> list[int]:
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted({x.dim(dim) for dim in listed})[: x.rank]


def _finish(x: Value, dims: Sequence[int], keepdim: bool, dtype: torch.dtype) -> Value:
    return convert(x if keepdim else x.without(*dims), dtype)


def _total_type(x: Value, dtype: torch.dtype | None) -> torch.dtype:
    return dtype or (x.dtype if is_float(x.dtype) else torch.int64)


def _combine(
    combiner: Combiner,
    x: Value,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Value:
    dims = _dims(x, dim)
    dtype = _total_type(x, dtype) if combiner in ("sum", "prod") else x.dtype
    return _finish(reduce(combiner, x, dims, dtype=dtype), dims, keepdim, dtype)


@lowers("sum")
def _sum(
    x: Value, dim: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None
) -> Value:
    dims = _dims(x, dim)
    product = loops.sum_as_product(x, dims[0]) if len(dims) == 1 and dtype is None else None
    if product:
        return _finish(product, dims, keepdim, x.dtype)
    return _combine("sum", x, dim, keepdim, dtype)


LOWERINGS["prod"] = partial(_combine, "prod")
LOWERINGS["amax"] = partial(_combine, "max")
LOWERINGS["amin"] = partial(_combine, "min")


@lowers("any")
def _any(x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return _combine("max", convert(x, torch.bool), dim, keepdim)


@lowers("all")
def _all(x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    return _combine("min", convert(x, torch.bool), dim, keepdim)


def average(total: Value, x: Value, dims: Sequence[int]) -> Value:
    count = Value.of_scalar(loops.count(x.shape, dims, total.dtype))
    return elementwise(lambda total, count: total / count, total, count)


@lowers("mean")
def _mean(
    x: Value, dim: Dims = None, keepdim: bool = False, dtype: torch.dtype | None = None
) -> Value:
    dims, dtype = _dims(x, dim), floating(dtype or x.dtype)
    return _finish(average(reduce("sum", x, dims, dtype=dtype), x, dims), dims, keepdim, dtype)


def moments(x: Value, dims: Sequence[int]) -> tuple[Value, Value, Value]:
    """The mean, the differences from it, and the sum of their squares; all in at least f32."""
    x = loops.widen(x)
    mean = average(reduce("sum", x, dims), x, dims)
    centered = elementwise(lambda x, mean: x - mean, x, mean)
    return mean, centered, reduce("sum", centered, dims, lambda x: x * x)


def _root(x: Scalar, degree: float = 2) -> Scalar:
    """At 0, the derivative is 0."""
    safe = select(x.eq(0), 1, x)
    return select(x.eq(0), 0, safe.math("sqrt") if degree == 2 else safe.math("powf", 1 / degree))


def _spread(
    is_root: bool,
    with_mean: bool,
    x: Value,
    dim: Dims = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> Value | tuple[Value, Value]:
    dims = _dims(x, dim)
    mean, _, squares = moments(x, dims)
    count = loops.count(x.shape, dims, x.dtype) - (1 if correction is None else correction)
    spread = elementwise(lambda a, b: a / b, squares, Value.of_scalar(count.maximum(0)))
    spread = _finish(elementwise(_root, spread) if is_root else spread, dims, keepdim, x.dtype)
    return (spread, _finish(mean, dims, keepdim, x.dtype)) if with_mean else spread


LOWERINGS["var"] = partial(_spread, False, False)
LOWERINGS["std"] = partial(_spread, True, False)
LOWERINGS["var_mean"] = partial(_spread, False, True)
LOWERINGS["std_mean"] = partial(_spread, True, True)


@lowers("linalg_vector_norm", "norm")
def _norm(
    x: Value,
    order: float | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Value:
    x, dims = convert(x, dtype), _dims(x, dim)
    degree = 2 if order is None else order
    if math.isinf(degree):
        norm = reduce("max" if degree > 0 else "min", x, dims, abs)
        norm = elementwise(lambda x: select(x < 0, 0, x), norm)
    elif degree in (0, 1):
        norm = reduce("sum", x, dims, abs if degree else lambda x: x.ne(0))
    else:
        norm = reduce(
            "sum", x, dims, lambda x: x * x if degree == 2 else abs(x).math("powf", degree)
        )
        norm = elementwise(lambda x: _root(x, degree), norm)
    return _finish(norm, dims, keepdim, x.dtype)


def _line(x: Value, dim: int) -> tuple[Value, int]:
    """`x` with `dim` as an axis, and that axis. A tensor without dimensions gets one."""
    return layout.isolate(x if x.rank else x.unsqueezed(0), x.dim(dim))


def _signed(x: Value) -> Value:
    return convert(x, torch.int16) if x.dtype in (torch.bool, torch.uint8) else x


def _along(op: str, x: Value, dim: int, dtype: torch.dtype, keeps_axis: bool) -> Value:
    """An op of the `jagged` dialect along `dim`. If that goes, its size is 1."""
    line, axis = _line(x, dim)
    result = layout.resized(line, "", axis, line.extents[axis] if keeps_axis else None, dtype)
    name = graph().emit(f"jagged.{op} {line.name} axis {axis} : {line.type} -> {result.type}")
    return replace(result, name=name).with_dims(result.dims[: x.rank])


@lowers("argmax")
def _argmax(x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if dim is None:
        flat = x.with_dims([tuple(axis for axes in x.dims for axis in axes)])
        return _argmax(flat, 0).unsqueezed(*range(x.rank * keepdim))
    return _finish(
        _along("argmax", _signed(x), dim, torch.int64, False), [x.dim(dim)], keepdim, torch.int64
    )


def _reversed_order(x: Value) -> Value:
    return elementwise(lambda x: -x if is_float(x.dtype) else ~x, _signed(x))


@lowers("argmin")
def _argmin(x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _argmax(_reversed_order(x), dim, keepdim)


def _extreme(
    combiner: Combiner, x: Value, dim: int | Value | None = None, keepdim: bool = False
) -> Value | tuple[Value, Value]:
    if isinstance(dim, Value):
        return apply(Scalar.maximum if combiner == "max" else Scalar.minimum, x, dim)
    if dim is None:
        return _combine(combiner, x)
    dim = x.dim(dim)
    index = (_argmax if combiner == "max" else _argmin)(x, dim, keepdim=True)
    if is_float(x.dtype) and x.rank:
        # Of entries that tie, only the first gets the gradient.
        other = (loops.lowest if combiner == "max" else loops.highest)(x.dtype)
        x = elementwise(
            lambda x, i, best: select(i.eq(best), x, other), x, Value.positions(x.shape, dim), index
        )
    return _combine(combiner, x, dim, keepdim), _finish(index, [dim], keepdim, index.dtype)


LOWERINGS["max"] = partial(_extreme, "max")
LOWERINGS["min"] = partial(_extreme, "min")


@lowers("logsumexp")
def _logsumexp(x: Value, dim: Dims, keepdim: bool = False) -> Value:
    dims, dtype = _dims(x, dim), floating(x.dtype)
    x = convert(x, widened(dtype))
    if dims:
        merged = tuple(axis for d in dims for axis in x.dims[d])
        x = x.with_dims(
            merged if d == dims[0] else () if d in dims else own for d, own in enumerate(x.dims)
        )
        x = _along("logsumexp", x, dims[0], x.dtype, False)
    return _finish(x, dims, keepdim, dtype)


@lowers("cumsum")
def _cumsum(x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    x = convert(x, _total_type(x, dtype))
    return _along("cumsum inclusive", x, dim, x.dtype, True)


@lowers("logcumsumexp", "_logcumsumexp")
def _logcumsumexp(x: Value, dim: int) -> Value:
    return _along("logcumsumexp", x, dim, x.dtype, True)


@lowers("sort")
def sort(
    x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> tuple[Value, Value]:
    keys, axis = _line(_signed(x), dim)
    order = replace(keys, dtype=torch.int64)
    op = f"jagged.sort{' descending' * descending} {keys.name} axis {axis}"
    name = graph().emit(f"{op} : {keys.type} -> {keys.type}, {order.type}", results=2)
    dims = keys.dims[: x.rank]
    keys, order = (replace(v, name=f"{name}#{i}", dims=dims) for i, v in enumerate((keys, order)))
    return convert(keys, x.dtype), order


@lowers("topk")
def _topk(
    x: Value, k: Size, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Value, ...]:
    dim = x.dim(dim)
    checked_shape([k])
    graph().require_at_most(k, x.shape[dim], "topk cannot take {} of {} entries", k, x.shape[dim])
    return tuple(layout.narrow(part, dim, 0, k) for part in sort(x, dim, largest))


@lowers("_softmax", "_safe_softmax")
def _softmax(x: Value, dim: int, half_to_float: bool | torch.dtype | None = False) -> Value:
    x = convert(x, torch.float32 if half_to_float is True else half_to_float or None)
    line, axis = _line(x, dim)
    operands = f"ins({line.name} : {line.type}) outs({empty(line.extents, x.dtype)} : {line.type})"
    name = graph().emit(f"linalg.softmax dimension({axis}) {operands} -> {line.type}")
    if isinstance(line.extents[axis], Ragged) and sizes.product(line.extents) != line.extents[axis]:
        graph().row_softmaxes.append(name)
    return replace(line, name=name, dims=line.dims[: x.rank])


@lowers("_log_softmax")
def _log_softmax(x: Value, dim: int, half_to_float: bool) -> Value:
    dims = _dims(x, dim)
    peak = reduce("max", loops.stop_gradient(x), dims)
    shifted = elementwise(lambda x, peak: x - peak, x, peak, dtype=peak.dtype)
    total = elementwise(
        lambda x: x.math("log"), reduce("sum", shifted, dims, lambda x: x.math("exp"))
    )
    return elementwise(
        lambda a, b: a - b, shifted, total, dtype=torch.float32 if half_to_float else x.dtype
    )
