"""The ops of one row's code, as lines of IR text, and the arguments that they read."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .._shapes import ELEMENT_TYPES
from . import sizes, slots
from .errors import refusal, users_line
from .sizes import Atom, Ragged, Size

if TYPE_CHECKING:
    from .values import Value

ROW = "%row"
SEED = "%seed"

_ELEMENT_TYPES = ELEMENT_TYPES | {None: "index", torch.uint8: "i8"}


def element_type(dtype: torch.dtype | None) -> str:
    if dtype not in _ELEMENT_TYPES:
        raise refusal(f"map_rows does not support {dtype}")
    return _ELEMENT_TYPES[dtype]


def tensor_type(shape: Sequence[Size | str], dtype: torch.dtype) -> str:
    def spell(size: Size | str) -> str:
        return (
            slots.in_type(size) if isinstance(size, int) else size if isinstance(size, str) else "?"
        )

    return f"tensor<{''.join(spell(size) + 'x' for size in shape)}{element_type(dtype)}>"


def quoted(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in match[0].encode(errors="replace"))

    return '"' + re.sub(r'[^ -~]|["\\%]', escape, text) + '"'


class Op(NamedTuple):
    name: str | None
    text: str
    # Outside the body this op would make the host wait.
    is_pinned: bool


@dataclass(frozen=True)
class Argument:
    """A tensor argument of the function. `shape` is that of what the body sees."""

    number: int
    dtype: torch.dtype
    shape: tuple[Size, ...]
    partition: int | None = None
    per_row: bool = False

    @property
    def is_shared(self) -> bool:
        return self.partition is None and not self.per_row

    @property
    def outer_name(self) -> str:
        return f"%arg{self.number}"

    @property
    def name(self) -> str:
        return self.outer_name if self.is_shared else f"%x{self.number}"

    @property
    def table_name(self) -> str:
        """The name of a shared tensor for ops that don't care about its first size."""
        return f"%table{self.number}"


class SparseLookup(NamedTuple):
    """`entries` holds the rows of `table` at `ids`, looked up before the call."""

    entries: Argument
    table: Argument
    ids: Argument
    padding_idx: int


class Graph:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.ops: list[Op] = []
        self.arguments: dict[str, Argument] = {}
        self.numbers: dict[str, tuple[str, int | float]] = {}
        self.sparse_lookups: list[SparseLookup] = []
        self.sparse_tables: set[Argument] = set()
        # Values that cost more to compute again than to store, by name.
        self.worth_keeping: dict[str, Value] = {}
        # The softmaxes along a row that have several queries, and the pairs of matrices whose
        # product contracts a row.
        self.row_softmaxes: list[str] = []
        self.row_products: list[tuple[Value, Value]] = []
        self.random_streams = 0
        self.has_two_ragged_axes = False
        # Pairs of sizes that a check has compared.
        self.equated: set[frozenset[Size]] = set()
        self.memo: dict[Hashable, Any] = {}
        self.line: tuple[str, int] | None = None
        self.location = ""
        self._payload: list[Op] | None = None
        self._count = 0

    def locate(self) -> None:
        self.line = line = users_line()
        self.location = f" loc({quoted(line[0])}:{line[1]}:0)" if line else ""

    def new_name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def emit(self, text: str, results: int = 1, *, pinned: bool = False) -> str:
        name = self.new_name()
        head = {0: "", 1: f"{name} = "}.get(results, f"{name}:{results} = ")
        block = self.ops if self._payload is None else self._payload
        block.append(Op(name if results else None, head + text + self.location, pinned))
        return name

    @contextmanager
    def emitting_into(self, payload: list[Op] | None) -> Iterator[None]:
        """Sends ops to the region of an op or, with None, to the body itself."""
        outer, self._payload = self._payload, payload
        try:
            yield
        finally:
            self._payload = outer

    def add_argument(
        self,
        dtype: torch.dtype,
        shape: Sequence[Size],
        partition: int | None = None,
        per_row: bool = False,
    ) -> Argument:
        argument = Argument(len(self.arguments), dtype, tuple(shape), partition, per_row)
        self.arguments[argument.name] = argument
        return argument

    def add_number(self, value: int | float, dtype: torch.dtype | None) -> str:
        name = f"%number{len(self.numbers)}"
        self.numbers[name] = (element_type(dtype), value)
        return name

    def index(self, size: Size) -> str:
        """An `index` that holds `size`."""
        with self.emitting_into(None):
            if isinstance(size, int):
                return self.emit(slots.as_op(size))
            if size not in self.memo:
                atom = sizes.as_atom(size)
                self.memo[size] = self._atom(atom) if atom else self._polynomial(size)
            return str(self.memo[size])

    def note_bound(self, size: Size, bound: Size) -> None:
        """Shows the compiler that `size` is at most `bound`, so that it can plan room for it."""
        if isinstance(size, Ragged) and size not in self.memo and not sizes.as_atom(size):
            self.memo[size] = self._binary("minsi", self.index(size), self.index(bound))

    def _binary(self, op: str, a: str, b: str) -> str:
        return self.emit(f"arith.{op} {a}, {b} : index")

    def _polynomial(self, size: Ragged) -> str:
        total = self.index(0)
        for atoms, factor in size.terms:
            term = self.index(abs(factor))
            for atom in atoms:
                term = self._binary("muli", self.index(sizes.of_atom(atom)), term)
            total = self._binary("addi" if factor > 0 else "subi", total, term)
        return total

    def _cap(self, size: Size) -> str:
        if isinstance(size, Ragged) or size < 1:
            return self.index(size)
        if ("cap", size) not in self.memo:
            self.memo["cap", size] = self._binary(
                "maxsi", self.add_number(size, None), self.index(0)
            )
        return str(self.memo["cap", size])

    def _atom(self, atom: Atom) -> str:
        match atom.kind:
            case "length":
                row = next(a for a in self.arguments.values() if a.partition == atom.operands[0])
                type = tensor_type(row.shape, row.dtype)
                return self.emit(f"tensor.dim {row.name}, {self.index(0)} : {type}")
            case "data":
                return atom.text
            case "min":
                return self._binary("minsi", *map(self._cap, atom.operands))
        op = "maxsi" if atom.kind == "max" else "divsi" if atom.is_natural else "floordivsi"
        return self._binary(op, *map(self.index, atom.operands))

    def mixed(self, values: Sequence[Size]) -> str:
        """A list of constants and names, as slices take."""
        spelled = (slots.as_operand(v) if isinstance(v, int) else self.index(v) for v in values)
        return f"[{', '.join(spelled)}]"

    def dynamic_sizes(self, shape: Sequence[Size]) -> str:
        return "".join(
            slots.if_dynamic(size) if isinstance(size, int) else f"{self.index(size)}, "
            for size in shape
        )

    def require(self, condition: str, message: str, *values: Size) -> None:
        """Fails the call unless the `i1` holds. Each `{}` in `message` stands for a value."""
        self.locate()
        names = [*map(self.index, values), ROW]
        operands = f"{', '.join(names)} : {', '.join(['index'] * len(names))}"
        text = quoted(f"{message} in row {{}}")
        self.emit(f"jagged.require {condition}, {text}({operands})", results=0)

    def require_at_most(self, a: Size, b: Size, message: str, *values: Size) -> None:
        if sizes.at_most(b + 1, a):
            raise refusal(message.format(*values))
        if not sizes.at_most(a, b):
            holds = self.emit(f"arith.cmpi sle, {self.index(a)}, {self.index(b)} : index")
            self.require(holds, message, *values)

    def knows_equal(self, a: Size, b: Size) -> bool:
        return frozenset((a, b)) in self.equated or sizes.same(a, b)

    def require_equal(self, a: Size, b: Size) -> Size:
        """Checks that two sizes agree, and gives the simpler."""
        message = "expected equal sizes, but got {} and {}"
        if not self.knows_equal(a, b):
            if isinstance(a - b, int):
                raise refusal(message.format(a, b))
            holds = self.emit(f"arith.cmpi eq, {self.index(a)}, {self.index(b)} : index")
            self.require(holds, message, a, b)
            self.equated.add(frozenset((a, b)))
        return min(a, b, key=lambda size: (isinstance(size, Ragged), len(repr(size))))


CURRENT: ContextVar[Graph] = ContextVar("graph")


def graph() -> Graph:
    """The graph that is being traced."""
    if (current := CURRENT.get(None)) is None:
        raise refusal("a value from the body of a map_rows was used outside it; return it instead")
    return current
