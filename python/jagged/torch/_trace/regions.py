"""Divides a body's ops among `map_rows` ops and the function around them.

The backward of a `map_rows` computes again whatever it needs from inside, and keeps one term of a
shared tensor's gradient for each row. So code on shared tensors alone goes in front, and a value
that is worth keeping for the backward ends a region. `--jagged-fuse` joins regions again where
nothing is kept.
"""

import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from . import sizes
from .graph import ROW, Graph, Op, tensor_type
from .sizes import Ragged, Size
from .values import Value

_NAME = re.compile(r"%\w+")
# The most queries for which the compiler tiles pooling without a softmax.
_FEW_QUERIES = 64


class Rows(NamedTuple):
    """One row's part of a tensor that is over a partition or, with None, `[B, ...]`."""

    row: Value
    partition: int | None

    @property
    def inner_shape(self) -> tuple[Size, ...]:
        return self.row.extents[self.partition is not None :]

    @property
    def type(self) -> str:
        return tensor_type(["?", *self.inner_shape], self.row.dtype)

    @property
    def kind(self) -> str:
        return "per_row" if self.partition is None else f"over %rows{self.partition}"


def _needed(
    ops: Sequence[Op], names: Iterable[str], checks: Collection[Op] = ()
) -> tuple[list[Op], set[str]]:
    """The ops that `names` and `checks` depend on, and all names that those use."""
    used, kept = set(_NAME.findall(" ".join(names))), []
    for op in reversed(ops):
        if op.name in used or (op.name is None and op in checks):
            used.update(_NAME.findall(op.text))
            kept.append(op)
    return kept[::-1], used


def _as_rows(x: Value) -> Rows | None:
    """`x` as a result of a region, if an operand's partition or none can hold it."""
    if x.form != "tensor" or any(isinstance(size, Ragged) for size in x.extents[1:]):
        return None
    if not x.extents or isinstance(x.extents[0], int):
        return Rows(x, None)
    atom = sizes.as_atom(x.extents[0])
    partition = atom.operands[0] if atom and atom.kind == "length" else None
    return Rows(x, partition) if isinstance(partition, int) else None


class Regions:
    """Appends to `lines` all that the values named `roots` need."""

    def __init__(self, graph: Graph, roots: Sequence[str], lines: list[str]) -> None:
        self._graph, self._lines = graph, lines
        self._checks = {op for op in graph.ops if op.name is None}
        # The ops that a region may still have to hold.
        self._ops = _needed(graph.ops, roots, self._checks)[0]
        # What regions can read, by its name outside.
        self._inputs = {
            a.outer_name: Rows(Value.of_argument(a), a.partition)
            for a in graph.arguments.values()
            if not a.is_shared
        }
        self.used: set[str] = set()
        # The products that attention starts from, which its kernels compute a tile at a time.
        self.scores: set[str] = set()
        self._hoist()
        self._add_kept_values()

    def _hoist(self) -> None:
        per_row = {ROW, *(rows.row.name for rows in self._inputs.values())}
        arguments = self._graph.arguments.values()
        shared = {name for a in arguments if a.is_shared for name in (a.name, a.table_name)}
        for op in self._ops:
            names = _NAME.findall(op.text)
            if op.name and (op.is_pinned or not per_row.isdisjoint(names)):
                per_row.add(op.name)
            elif op.name and not shared.isdisjoint(names):
                shared.add(op.name)
        hoisted, self.used = _needed(self._ops, shared & {op.name or "" for op in self._ops})
        self._lines += [op.text for op in hoisted]
        self._ops = [op for op in self._ops if op.name is None or op.name not in self.used]
        self._per_row = per_row

    def _add_kept_values(self) -> None:
        read = {name for op in self._ops for name in _NAME.findall(op.text) if name != op.name}
        kept = {
            name: x for name, x in self._graph.worth_keeping.items() if name in read & self._per_row
        }
        self.scores = self._find_scores(kept)
        for op in list(self._ops):
            if op.name in kept and op.name not in self.scores and (rows := _as_rows(kept[op.name])):
                earlier = self._checks.intersection(self._ops[: self._ops.index(op)])
                (name,) = self._add(f"%kept{len(self._inputs)}", [rows], earlier)
                self._inputs[name] = rows
                self._ops.remove(op)

    def _find_scores(self, products: Mapping[str, Value]) -> set[str]:
        others = [op for op in self._ops if op.name not in products]
        ragged = {
            name for name, x in products.items() if any(isinstance(n, Ragged) for n in x.extents)
        }

        def find_sources(*names: str) -> set[str]:
            return _needed(others, names)[1] & ragged

        scores = find_sources(*self._graph.row_softmaxes)
        for factors in self._graph.row_products:
            # Without a softmax, the weights are the narrower of the factors that are a function
            # of a product.
            weights = [
                (queries, x.name)
                for x in factors
                if isinstance(queries := x.shape[-2], int) and 1 < queries <= _FEW_QUERIES
                if x.name not in products and find_sources(x.name)
            ]
            if weights and scores.isdisjoint(find_sources(*(x.name for x in factors))):
                scores |= find_sources(min(weights)[1])
        return scores

    def add_lengths(self, counts: Sequence[Value]) -> list[str]:
        return self._add("%lengths", [Rows(count, None) for count in counts], set())

    def add_results(self, results: Sequence[Rows]) -> list[str]:
        # An operand that the body doesn't read must still have the right number of rows.
        operands = [a.name for a in self._graph.arguments.values() if a.name not in self.used]
        return self._add("%results", results, self._checks, operands)

    def _add(
        self, name: str, results: Sequence[Rows], checks: set[Op], also_read: Collection[str] = ()
    ) -> list[str]:
        names, types = (
            ", ".join(getattr(r.row, part) for r in results) for part in ("name", "type")
        )
        ops, used = _needed(self._ops, [names], checks)
        self._checks = self._checks - checks
        self.used |= used
        inputs = ", ".join(
            f"{rows.row.name} = {outer} {rows.kind} : {rows.type}"
            for outer, rows in self._inputs.items()
            if rows.row.name in used or rows.row.name in also_read
        )
        outputs = ", ".join(
            f"{r.kind} [{self._graph.dynamic_sizes(r.inner_shape)}] : {r.type}" for r in results
        )
        body = "\n".join([*(op.text for op in ops), f"jagged.yield {names} : {types}"])
        self._lines.append(
            f"{name}:{len(results)} = jagged.map_rows {ROW} in %rows0 ({inputs})\n"
            f"    -> ({outputs}) {{\n{textwrap.indent(body, '  ')}\n}}{self._graph.location}"
        )
        return [f"{name}#{i}" for i in range(len(results))]
