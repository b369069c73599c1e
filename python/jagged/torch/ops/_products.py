"""Products and softmax. Entries past `max_L` take no part, and are 0 in results."""

from typing import Any

import torch
from torch import Tensor

from .._builder import (
    Row,
    Rows,
    Size,
    Value,
    dense,
    equal,
    expect_tensors,
    minimum,
    program,
    promote,
    require,
)
from .._modes import autocast, traceable


@program(a_values=1, heads=0)
def _batched_dense_vec_jagged_2d_mul(
    v: Value, a_values: Value, a_offsets: Value, heads: Size
) -> Value:
    v, a_values = promote(v.expect(2, floats=True), a_values.expect(2, floats=True))
    segments = Rows.by_offsets(a_values, a_offsets)
    count, columns = segments.count(), a_values.size(1)
    message = "axis 0 of v is {}, which is not a multiple of the {} rows"
    require((count * heads).equals(v.size()), message, v.size(), count)
    message = "axis 1 of a_values is {}, which is not a multiple of the {} heads"
    require(equal(columns % heads, 0), message, columns, heads)
    sizes = [heads, columns // heads]

    def pool(_: Row, weights: Value, a: Value) -> Value:
        kept = minimum(a.size(), weights.size(1))
        weights = dense.head(weights, heads, kept)
        return dense.einsum("hi,ihd->hd", weights, dense.head(a, kept)).to(a.dtype)

    inputs = dense.split(v, 0, [count, heads]), (dense.split(a_values, 1, sizes), segments)
    return dense.merge(segments.map(pool, *inputs, sizes=sizes, per_row=True), 0, 2)


def count_heads(v: Tensor, offsets: Tensor) -> Any:
    """An empty batch has one."""
    expect_tensors(v=v, a_offsets=offsets)
    count, num_rows = v.shape[0] if v.dim() else 0, offsets.numel() - 1
    larger: Any = max if type(count) is type(num_rows) is int else torch.sym_max
    return larger(count // larger(num_rows, 1), 1)


@traceable
def batched_dense_vec_jagged_2d_mul(v: Tensor, a_values: Tensor, a_offsets: Tensor) -> Tensor:
    """Sums each head of a row with weights: `[B * H, N]` and `[L, H * D]` give `[B * H, D]`."""
    v, a_values = autocast(v, a_values)
    return _batched_dense_vec_jagged_2d_mul(v, a_values, a_offsets, count_heads(v, a_offsets))[0]


@program(x_values=1, y=1)
def _jagged_dense_bmm(x_values: Value, x_offsets: Value, y: Value, max_L: Size) -> Value:
    x_values, y = promote(x_values.expect(2, floats=True), y.expect(3, floats=True))
    y.expect_size(1, x_values.size(1), "axis 1 of x_values")
    return Rows.by_offsets(x_values, x_offsets).dense_bmm(x_values, y, max_L)


@traceable
def jagged_dense_bmm(
    x_values: Tensor, x_offsets: Tensor, y: Tensor, max_L: int
) -> tuple[Tensor, Tensor]:
    """Multiplies row `b`, `[n, K]`, by the matrix `y[b]`, `[K, M]`."""
    x_values, y = autocast(x_values, y)
    return _jagged_dense_bmm(x_values, x_offsets, y, max_L)[0], x_offsets


@program(x_values=1, y_values=1)
def _jagged_jagged_bmm(x_values: Value, y_values: Value, x_offsets: Value, max_L: Size) -> Value:
    x_values, y_values = promote(x_values.expect(2, floats=True), y_values.expect(2, floats=True))
    return Rows.by_offsets(x_values, x_offsets).jagged_bmm(x_values, y_values, max_L)


@traceable
def jagged_jagged_bmm(x_values: Tensor, y_values: Tensor, x_offsets: Tensor, max_L: int) -> Tensor:
    """Gives `x.T @ y` for each row: `[L, K]` and `[L, M]` give `[B, K, M]`."""
    x_values, y_values = autocast(x_values, y_values)
    return _jagged_jagged_bmm(x_values, y_values, x_offsets, max_L)[0]


def softmax_gives_f32(x: Tensor) -> bool:
    """Whether `torch.softmax` does, which is under autocast on a GPU."""
    is_cuda = isinstance(x, Tensor) and x.is_cuda
    return is_cuda and x.element_size() == 2 and torch.is_autocast_enabled("cuda")


@program(values=1)
def _jagged_softmax(values: Value, x_offsets: Value, max_L: Size, *, widen: bool) -> Value:
    return Rows.by_offsets(values, x_offsets).softmax(values.widened() if widen else values, max_L)


@traceable
def jagged_softmax(values: Tensor, x_offsets: Tensor, max_L: int) -> tuple[Tensor, Tensor]:
    """Normalises each column along each row."""
    return _jagged_softmax(values, x_offsets, max_L, widen=softmax_gives_f32(values))[0], x_offsets
