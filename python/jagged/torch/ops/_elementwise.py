"""Arithmetic between rows and padded tensors. Operands of different types are promoted."""

from collections.abc import Sequence

from torch import Tensor

from .._builder import Value, dense, program, rows
from .._modes import traceable


@program(x_values=1, y="x_offsets")
def _jagged_dense_elementwise_add(x_values: Value, x_offsets: Sequence[Value], y: Value) -> Value:
    nested = rows.levels(x_values, x_offsets)
    x_values, y = dense.same_entries(x_values, y, skip=len(nested) + 1)
    padded = rows.to_padded(x_values, nested, y.sizes(1)[: len(nested)])
    return padded + nested[0].expect_entry_per_row(y)


@traceable
def jagged_dense_elementwise_add(x_values: Tensor, x_offsets: list[Tensor], y: Tensor) -> Tensor:
    """Adds the rows to the padded tensor `y`."""
    return _jagged_dense_elementwise_add(x_values, x_offsets, y)[0]


@program(x_values=1, y="x_offsets", y_1="x_offsets")
def _jagged_dense_elementwise_add_jagged_output(
    x_values: Value, x_offsets: Sequence[Value], y: Value, y_1: Value | None
) -> Value:
    nested = rows.levels(x_values, x_offsets)
    terms = [y] if y_1 is None else [y, y_1]
    total, *terms = dense.same_entries(x_values, *terms, skip=len(nested) + 1)
    if y_1 is not None:
        for axis in range(len(nested) + 1):
            y_1.expect_size(axis, y.size(axis), "that of y_0")
    return total + rows.from_padded(sum(terms[1:], terms[0]), nested)


@traceable
def jagged_dense_elementwise_add_jagged_output(
    x_values: Tensor, x_offsets: list[Tensor], y: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Adds the padded tensor `y` to the rows. It counts as 0 past its extents."""
    (total,) = _jagged_dense_elementwise_add_jagged_output(x_values, x_offsets, y, None)
    return total, list(x_offsets)


@traceable
def jagged_dense_dense_elementwise_add_jagged_output(
    x_values: Tensor, x_offsets: list[Tensor], y_0: Tensor, y_1: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Adds two padded tensors of one shape to the rows."""
    (total,) = _jagged_dense_elementwise_add_jagged_output(x_values, x_offsets, y_0, y_1)
    return total, list(x_offsets)


@program(x_values=1, y="x_offsets")
def _jagged_dense_elementwise_mul(x_values: Value, x_offsets: Sequence[Value], y: Value) -> Value:
    nested = rows.levels(x_values, x_offsets)
    x_values, y = dense.same_entries(x_values, y, skip=len(nested) + 1)
    last = nested[-1]
    factors = (x_values, last), (rows.from_padded(y, nested), last)
    return last.map(lambda _, x, y: x * y, *factors, sizes=x_values.sizes(1))


@traceable
def jagged_dense_elementwise_mul(
    x_values: Tensor, x_offsets: list[Tensor], y: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Multiplies the rows by the padded tensor `y`, which counts as 0 past its extents."""
    return _jagged_dense_elementwise_mul(x_values, x_offsets, y)[0], list(x_offsets)
