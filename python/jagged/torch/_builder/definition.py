"""Turns a definition into a function of tensors."""

import functools
import inspect
import operator
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import SymFloat, SymInt, Tensor

from jagged import CheckError, CompileError
from jagged._program import Program

from .._dispatch import run
from .._modes import traceable
from .._names import join_names, reword
from .._shapes import ELEMENT_TYPES
from .._specialize import specialized
from .values import Function, Value, braces, current, join, write

_NO_AXIS = sys.maxsize

# Each of these appends an argument to the operands of a call, and returns its kind: all that the
# program's text depends on. That is a scalar's type in IR, or a tensor's dtype and rank.
_Reader = Callable[[Any, list[Any]], Any]


def _read_tensor(tensor: Tensor, operands: list[Any]) -> Any:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, but got {type(tensor).__name__}")
    operands.append(tensor)
    return tensor.dtype, tensor.ndim


def _read_size(size: Any, operands: list[Any]) -> Any:
    operands.append(size if isinstance(size, (int, SymInt)) else operator.index(size))
    return "index"


def _read_number(number: Any, operands: list[Any]) -> Any:
    operands.append(number)
    return "f64" if isinstance(number, (float, SymFloat)) else "i64"


def _choose_reader(annotation: Any) -> _Reader:
    options = typing.get_args(annotation)
    if typing.get_origin(annotation) is Sequence:
        read_item = _choose_reader(options[0])

        def read_list(items: Any, operands: list[Any]) -> Any:
            if not isinstance(items, (list, tuple)):
                raise TypeError(f"expected a list, but got {type(items).__name__}")
            return list, *[read_item(item, operands) for item in items]

        return read_list
    read = _read_size if int in options else _read_number if float in options else _read_tensor
    if type(None) in options:
        return lambda item, operands: None if item is None else read(item, operands)
    return read


def _label_operands(name: str, kind: Any) -> list[tuple[str, Any]]:
    if isinstance(kind, tuple) and kind[0] is list:
        return [(f"{name}[{i}]", item) for i, item in enumerate(kind[1:])]
    return [] if kind is None else [(name, kind)]


def _declare(label: str, kind: Any, first: int, widths: Iterator[int | None]) -> Value:
    if isinstance(kind, str):
        return Value(kind, label=label)
    dtype, rank = kind
    if dtype not in ELEMENT_TYPES:
        raise TypeError(f"{label} has the unsupported dtype {dtype}")
    shape = tuple(next(widths) if axis >= first else None for axis in range(rank))
    return Value(ELEMENT_TYPES[dtype], shape, label)


def program(
    op: str = "", /, *, generalizes: bool = True, **inner: int | str
) -> Callable[[Callable[..., Any]], Callable[..., tuple[Tensor, ...]]]:
    """Makes a definition callable on tensors. A call returns the results that are not None.

    The definition's positional parameters are run-time arguments: a `Value` is a tensor, a `Size`
    an integer and an `Operand` a number; each may be optional or a `Sequence`. Keyword arguments
    are part of the program. `inner` names the tensors whose sizes, from the given axis on, are
    compiled in, and the `Size`s that are treated alike. If the program `generalizes`, that lasts
    until they change. The axis of a padded tensor is given as the name of its list of offsets. With
    `cotangents`, a call returns the gradients of its float tensors instead. Errors start with `op`,
    by default the definition's name.
    """

    def decorate(define: Callable[..., Any]) -> Callable[..., tuple[Tensor, ...]]:
        title = op or define.__name__.lstrip("_")
        parameters = inspect.signature(define).parameters.values()
        names = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        readers = [_choose_reader(define.__annotations__[name]) for name in names]
        compiled_in = [(i, name, inner[name]) for i, name in enumerate(names) if name in inner]

        def first_inner_axis(name: str, kinds: Sequence[Any]) -> int:
            first = inner.get(name, _NO_AXIS)
            # A list's kind has one entry more than the list, as a padded tensor has for its rows.
            return len(kinds[names.index(first)]) if isinstance(first, str) else first

        @functools.partial(specialized, generalizes=generalizes)
        def build(
            sizes: tuple[int | None, ...], kinds: tuple[Any, ...], *options: Any
        ) -> tuple[Program, str]:
            token = current.set(Function())
            try:
                widths, operands, arguments = iter(sizes), [], list[Any]()
                for name, kind in zip(names, kinds, strict=True):
                    first = first_inner_axis(name, kinds)
                    values = [_declare(*x, first, widths) for x in _label_operands(name, kind)]
                    operands += values
                    if kind == "index" and name in inner and (known := next(widths)) is not None:
                        arguments.append(known)
                    else:
                        is_list = isinstance(kind, tuple) and kind[0] is list
                        arguments.append(values if is_list else values[0] if values else None)
                built = _finish(title, operands, define(*arguments, **dict(options)))
                return built, _join_names(title, names, kinds)
            finally:
                current.reset(token)

        def call(
            *arguments: Any, cotangents: Sequence[Tensor] = (), **options: Any
        ) -> tuple[Tensor, ...]:
            kinds: list[Any] = []
            operands: list[Any] = []
            sizes: tuple[Any, ...] = ()
            try:
                for read, argument in zip(readers, arguments, strict=True):
                    kinds.append(read(argument, operands))
                for position, name, first in compiled_in:
                    axis = first if isinstance(first, int) else first_inner_axis(name, kinds)
                    if (argument := arguments[position]) is not None:
                        sizes += _inner_sizes(argument, axis)
                built, labels = build(sizes, tuple(kinds), *options.items())
                if cotangents:
                    return run(_gradients(built), *operands, *cotangents, names=labels)
                return run(built, *operands, names=labels)
            except (CheckError, CompileError, TypeError) as error:
                # `kinds` stops at an argument that was refused.
                refused = f"{names[len(kinds)]}: {error}" if len(kinds) < len(names) else ""
                reword(error, _join_names(title, names, kinds), refused)
                raise

        call.__name__ = title
        return traceable(call)

    return decorate


def expect_tensors(**arguments: Any) -> None:
    """For an op that reads its arguments before its program has checked them."""
    for name, argument in arguments.items():
        if not isinstance(argument, Tensor):
            raise TypeError(f"{name}: expected a tensor, but got {type(argument).__name__}")


def table(entries: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Puts integers on a device without waiting for it."""
    if any(isinstance(entry, SymInt) for entry in entries):  # `torch.tensor` would fix them.
        listed = torch.stack([torch.scalar_tensor(n, dtype=dtype, device="cpu") for n in entries])
    else:
        listed = torch.tensor(entries, dtype=dtype, device="cpu")
    return listed.to(device, non_blocking=True)


def _gradients(primal: Program) -> Program:
    wrt = tuple(i for i, x in enumerate(primal.arguments) if x.is_float and x.shape is not None)
    first = len(primal.results)
    return primal.vjp(wrt).keep(tuple(range(first, first + len(wrt))))


def _inner_sizes(argument: Any, first: int) -> tuple[Any, ...]:
    if isinstance(argument, Tensor):
        return tuple(argument.shape)[first:]
    if isinstance(argument, list | tuple):
        return tuple(size for item in argument for size in item.shape[first:])
    return (argument,)


def _finish(op: str, operands: Sequence[Value], returned: Any) -> Program:
    results = [returned] if isinstance(returned, Value) else [x for x in returned if x is not None]
    types = join(result.type for result in results)
    write(f"return {join(results)} : {types}")
    signature = f"({join(f'{x}: {x.type}' for x in operands)}) -> ({types})"
    return Program(f"func.func @{op}{signature} {braces(current.get().lines)}\n", op)


def _join_names(title: str, names: Sequence[str], kinds: Sequence[Any]) -> str:
    operands = [x for item in zip(names, kinds, strict=False) for x in _label_operands(*item)]
    return join_names(title, [label for label, _ in operands])
