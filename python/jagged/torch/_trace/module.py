"""Puts a traced body into a function: its arguments, partitions and results."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import torch

from . import layout, scalars, sizes, slots
from .errors import refusal
from .graph import SEED, Argument, Graph, tensor_type
from .regions import Regions, Rows
from .sizes import Ragged, Size
from .values import Value

_LENGTHS = "tensor<?xi64>"


class Module(NamedTuple):
    text: str
    # The scalar arguments that precede the totals.
    numbers: list[int | float]
    num_totals: int
    partitions: list[int | None]
    # The names that the function reads.
    used: set[str]


class ModuleBuilder:
    def __init__(
        self, graph: Graph, offset_dtypes: Sequence[torch.dtype], with_totals: bool
    ) -> None:
        self._graph, self._with_totals = graph, with_totals
        self._offset_types = [tensor_type(["?"], dtype) for dtype in offset_dtypes]
        # The length of a row in each partition: the operands', then the results'.
        self._lengths: list[Size] = [sizes.length(p) for p in range(len(offset_dtypes))]
        self._results: list[Rows] = []
        self._lines: list[str] = []
        self._totals: list[str] = []

    def add_result(self, x: Value, line: tuple[str, int] | None) -> None:
        """`line` is that of the code which made `x`."""
        ragged = [dim for dim, size in enumerate(x.shape) if isinstance(size, Ragged)]
        if ragged not in ([], [0], [0, 1]):
            raise refusal(
                f"result {len(self._results)} has the shape {list(x.shape)}, but only the first "
                "size, or the first two, may depend on the row; move that axis first",
                line,
            )
        if x.dtype is torch.uint8:
            raise refusal("a result cannot be of type uint8; convert it after the map_rows", line)
        if ragged == [0, 1]:
            x = x.with_dims([x.dims[0] + x.dims[1], *x.dims[2:]])
        self._results.append(Rows(layout.dense(x), self._partition(x.shape[0]) if ragged else None))

    def _partition(self, length: Size) -> int:
        if length not in self._lengths:
            for partition, known in enumerate(self._lengths):
                if self._graph.knows_equal(known, length):
                    return partition
            self._lengths.append(length)
        return self._lengths.index(length)

    def build(self, order: Sequence[Argument], num_operands: int, history: slots.History) -> Module:
        """`order` lists the tensor arguments. The offsets come after the first `num_operands`."""
        types, regions = self._add_code()
        used = regions.used
        if self._graph.has_two_ragged_axes or (regions.scores and self._graph.row_products):
            history = {}  # Tiled attention needs static head sizes.
        parameters = [self._declare(argument, used) for argument in order]
        parameters[num_operands:num_operands] = [
            f"%offsets{p}: {type}" for p, type in enumerate(self._offset_types)
        ]
        if SEED in used:
            parameters.append(f"{SEED}: tensor<i64>")
        numbers = {name: number for name, number in self._graph.numbers.items() if name in used}
        parameters += [f"{name}: {type}" for name, (type, _) in numbers.items()]

        body = textwrap.indent("\n".join(self._lines), "  ")
        text, changed = slots.resolve(
            f"{', '.join(parameters)}\n) -> ({types}) {{\n{body}\n}}\n", history
        )
        head, rest = text.split("\n", 1)
        head += "".join(
            f", {name}: index" for name in [*changed, *self._totals * self._with_totals]
        )
        return Module(
            f"func.func @main({head}{rest}",
            [*(value for _, value in numbers.values()), *changed.values()],
            len(self._totals),
            [result.partition for result in self._results],
            used,
        )

    def _add_code(self) -> tuple[str, Regions]:
        """Gives the function's result types, and its regions."""
        for p, offsets in enumerate(self._offset_types):
            values = next(a for a in self._graph.arguments.values() if a.partition == p)
            types = f"{tensor_type(values.shape, values.dtype)}, {offsets}"
            self._lines.append(
                f"%rows{p} = jagged.partition {values.outer_name} by %offsets{p} : {types}"
            )

        new = range(len(self._offset_types), len(self._lengths))
        counts = [layout.dense(Value.of_scalar(scalars.of_size(self._lengths[p]))) for p in new]
        roots = [*(result.row for result in self._results), *counts]
        regions = Regions(self._graph, [root.name for root in roots], self._lines)
        for p, lengths in zip(new, regions.add_lengths(counts) if counts else [], strict=True):
            self._add_partition(p, lengths)
        names = [*regions.add_results(self._results), *(f"%offsets{p}" for p in new)]
        types = ", ".join(
            [*(result.type for result in self._results), *self._offset_types[:1] * len(new)]
        )
        self._lines.append(f"return {', '.join(names)} : {types}")
        return types, regions

    def _declare(self, argument: Argument, used: set[str]) -> str:
        type = tensor_type([*["?"] * argument.per_row, *argument.shape], argument.dtype)
        if not argument.is_shared or not argument.shape:
            return f"{argument.outer_name}: {type}"
        table_type = tensor_type(["?", *argument.shape[1:]], argument.dtype)
        if argument.name not in used:
            return f"{argument.table_name}: {table_type}"
        if argument.table_name in used:
            cast = f"tensor.cast {argument.name} : {type} to {table_type}"
            self._lines.insert(0, f"{argument.table_name} = {cast}")
        return f"{argument.name}: {type}"

    def _add_partition(self, p: int, lengths: str) -> None:
        total = self._bound_total(self._lengths[p])
        if total is None:
            self._totals.append(f"%total{p}")
            total = f"exact %total{p}"
            if not self._with_totals:
                self._lines.append(f"%total{p} = jagged.total lengths {lengths} : {_LENGTHS}")
        self._lines += [
            f"%rows{p} = jagged.partition {total} by lengths {lengths} : index, {_LENGTHS}",
            f"%offsets{p} = jagged.offsets %rows{p} : {self._offset_types[0]}",
        ]

    def _bound_total(self, length: Size) -> str | None:
        """Room for rows whose length is a sum of the operands' lengths and a constant."""

        def emit(text: str) -> str:
            name = self._graph.new_name()
            self._lines.append(f"{name} = {text}")
            return name

        terms = sizes.terms(length)
        if any(
            factor < 0 or [a.kind for a in atoms] not in ([], ["length"]) for atoms, factor in terms
        ):
            return None
        total = emit(slots.as_op(0))
        for atoms, factor in terms:
            count = f"extent %rows{atoms[0].operands[0]}" if atoms else "num_rows %rows0"
            term = emit(
                f"arith.muli {emit(f'jagged.{count}')}, {emit(slots.as_op(factor))} : index"
            )
            total = emit(f"arith.addi {total}, {term} : index")
        return total
