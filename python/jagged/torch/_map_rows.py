"""`map_rows`: runs PyTorch code for one row over a batch."""

from __future__ import annotations

import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, overload

import torch
from torch import nn

from jagged.torch._dynamo import call_in_graph
from jagged.torch._modes import inline_only, refuse_jit_trace
from jagged.torch._plan import find_plan


class RowFunction:
    """What `map_rows` makes of a function. Call it on whole batches."""

    __module__ = "jagged.torch"

    def __init__(
        self, function: Callable[..., Any], in_dims: Any, totals: tuple[int, ...] | None = None
    ) -> None:
        self._function = function
        self._in_dims = in_dims
        self._totals = totals

    @inline_only
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        totals = self._totals
        if torch.compiler.is_dynamo_compiling():
            return call_in_graph(self._function, args, kwargs, self._in_dims, totals)
        refuse_jit_trace()
        plan, inputs = find_plan(self._function, args, kwargs, self._in_dims, totals is not None)
        return plan.package(plan.run(inputs, totals), inputs[1])

    def __set_name__(self, owner: type, name: str) -> None:
        # With a `__get__` of its own, Dynamo could not read one that is an instance's attribute.
        if isinstance(self._function, types.FunctionType):
            setattr(owner, name, _RowMethod(self))

    def with_totals(self, *totals: int) -> RowFunction:
        """Gives the totals that only the data knows, in the order of the results.

        The host then need not wait for them. A wrong total is an error.
        """
        for total in totals:
            if isinstance(total, (float, torch.Tensor)):
                raise TypeError(f"a total must be an int, but got a {type(total).__name__}")
        sizes = [n if isinstance(n, (int, torch.SymInt)) else operator.index(n) for n in totals]
        return RowFunction(self._function, self._in_dims, tuple(sizes))

    @inline_only
    def explain(self, *args: Any, **kwargs: Any) -> str:
        """The IR, the kernels and their schedules for such a call, which is not run."""
        hinted = self._totals is not None
        plan, inputs = find_plan(self._function, args, kwargs, self._in_dims, hinted)
        device = inputs[0][0].device
        return _Text(plan.program.explain(str(device) if device.type == "cuda" else "cpu"))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A decorated function is pickled by name, as this object has taken that name."""
        function: Any = self._function
        bound: tuple[Any, ...] = ()
        if type(function) is functools.partial and not function.keywords:
            function, bound = function.func, function.args
        name = getattr(function, "__qualname__", "")
        named: Any = sys.modules.get(getattr(function, "__module__", ""))
        for part in name.split("."):
            named = getattr(named, part, None)
        if named is self:
            return name
        if isinstance(named, RowFunction) and named._function is function:
            return _derive, (named, bound, self._in_dims, self._totals)
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"map_rows({self._function!r}, in_dims={self._in_dims!r})"


def _derive(
    mapped: RowFunction, bound: tuple[Any, ...], in_dims: Any, totals: tuple[int, ...] | None
) -> RowFunction:
    function = functools.partial(mapped._function, *bound) if bound else mapped._function
    return RowFunction(function, in_dims, totals)


class _RowMethod:
    """A decorated method. It binds `self`, which `in_dims` does not count."""

    def __init__(self, mapped: RowFunction) -> None:
        self._mapped = mapped

    def __get__(self, owner: object, _: type | None = None) -> RowFunction:
        mapped = self._mapped
        if owner is None:
            return mapped
        return _derive(mapped, (owner,), mapped._in_dims, mapped._totals)


class RowModule(nn.Module):
    """What `map_rows` makes of a module, which it holds as `module`."""

    __module__ = "jagged.torch"

    def __init__(self, module: nn.Module, in_dims: Any) -> None:
        super().__init__()
        self.module = module
        self._in_dims = in_dims

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return RowFunction(self.module, self._in_dims)(*args, **kwargs)

    def with_totals(self, *totals: int) -> RowFunction:
        return RowFunction(self.module, self._in_dims).with_totals(*totals)

    def explain(self, *args: Any, **kwargs: Any) -> str:
        return RowFunction(self.module, self._in_dims).explain(*args, **kwargs)


class _Text(str):
    """Shows as it prints, at a prompt and in a notebook."""

    __repr__ = str.__str__


@overload
def map_rows(fn: nn.Module, in_dims: Any = 0) -> RowModule: ...  # type: ignore[overload-overlap]
@overload
def map_rows(fn: Callable[..., Any], in_dims: Any = 0) -> RowFunction: ...
@overload
def map_rows(*, in_dims: Any) -> Callable[[Callable[..., Any]], RowFunction]: ...
def map_rows(fn: Any = None, in_dims: Any = 0) -> Any:
    """Compiles a function of one row into a function of a batch, as if it ran in a loop.

    `in_dims` is 0, None or a tuple of them, nested like the arguments. With 0, a `Jagged` gives its
    row and a tensor its entry b. All rows share the other arguments, and those given by keyword.
    A result whose first size depends on the row is a `Jagged`; others are stacked.
    """
    if fn is None:
        return functools.partial(map_rows, in_dims=in_dims)
    if isinstance(fn, nn.Module):
        return RowModule(fn, in_dims)
    if not callable(fn):
        raise TypeError(f"map_rows needs a function or a module, but got a {type(fn).__name__}")
    mapped = RowFunction(fn, in_dims)
    if not torch.compiler.is_dynamo_compiling():
        functools.update_wrapper(mapped, fn, updated=())
    return mapped
