"""Dense sizes in IR text, which become dynamic once they have been seen to change.

The tracer writes each dense size as a *slot*. Two traces that differ only in their slots come from
the same code, and a slot that differs between them is a `?` from then on, unless it is narrow.
"""

import math
import re
from typing import TypeAlias

from .._specialize import is_narrow

# A slot's value unless it has changed, and a number shared by slots that were always equal.
_State: TypeAlias = tuple[str | None, int]
History: TypeAlias = dict[str, list[_State]]

_SLOT = re.compile("\0(.)([^\0]*)\0")


def in_type(*factors: int) -> str:
    """`12` or `?`; the latter if any factor has changed."""
    factors = tuple(factor for factor in factors if factor != 1)
    return f"\0T{'*'.join(map(str, factors))}\0" if factors else "1"


def as_operand(size: int) -> str:
    """`12` or `%size`."""
    return str(size) if size in (0, 1) else f"\0M{size}\0"


def if_dynamic(size: int) -> str:
    """Nothing, or `%size, `."""
    return "" if size == 1 else f"\0O{size}\0"


def as_op(size: int) -> str:
    """An op whose result is the size."""
    return f"arith.constant {size} : index" if size in (0, 1) else f"\0V{size}\0"


def _size_of(slot: re.Match[str]) -> int:
    return math.prod(map(int, slot[2].split("*")))


def _advance(text: str, history: History) -> list[_State]:
    values = [value for _, value in _SLOT.findall(text)]
    code = _SLOT.sub(lambda slot: slot[0] if is_narrow(_size_of(slot)) else f"\0{slot[1]}", text)
    groups: dict[tuple[_State, str], int] = {}
    history[code] = [
        (value if value == state[0] else None, groups.setdefault((state, value), len(groups)))
        for state, value in zip(history.get(code) or [(v, 0) for v in values], values, strict=True)
    ]
    return history[code]


def resolve(text: str, history: History) -> tuple[str, dict[str, int]]:
    """Gives `text` without slots and the value of each size that it names. Updates `history`."""
    states = iter(_advance(text, history))
    named: dict[str, int] = {}

    def fill(slot: re.Match[str]) -> str:
        kind, size = slot[1], _size_of(slot)
        fixed, group = next(states)
        if fixed is not None:
            return {"O": "", "V": f"arith.constant {size} : index"}.get(kind, str(size))
        if kind == "T":
            return "?"
        name = f"%size{group}"
        named[name] = size
        return {"O": f"{name}, ", "V": f"arith.maxsi {name}, {name} : index"}.get(kind, name)

    # Tidies the lists of dynamic sizes.
    text = re.sub(r", (?=[)\]])", "", _SLOT.sub(fill, text))
    return re.sub(r"(per_row|over %\w+|splat %\w+) ?\[\]", r"\1", text), named
