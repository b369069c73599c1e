"""Writes the IR of the built-in ops from short Python definitions.

A definition is a function of `Value`s, which `@program` makes callable on tensors:

    @program(values=1)  # the sizes of `values` from axis 1 on may be compiled in
    def row_sums(values: Value, offsets: Value) -> Value:
        return Rows.by_offsets(values, offsets).reduce("sum", values)
"""

from . import dense, rows
from .definition import expect_tensors, program, table
from .rows import Row, Rows
from .values import (
    Operand,
    Size,
    Value,
    branch,
    equal,
    index,
    loop,
    maximum,
    minimum,
    promote,
    require,
    select,
)

__all__ = [
    "Operand",
    "Row",
    "Rows",
    "Size",
    "Value",
    "branch",
    "dense",
    "equal",
    "expect_tensors",
    "index",
    "loop",
    "maximum",
    "minimum",
    "program",
    "promote",
    "require",
    "rows",
    "select",
    "table",
]
