"""Traces a row function for one kind of call, and finds that trace again."""

import dataclasses
import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils import _pytree as pytree

from jagged import CheckError, CompileError
from jagged._program import Program
from jagged.torch._dispatch import run
from jagged.torch._guards import Guard
from jagged.torch._jagged import Jagged, assemble
from jagged.torch._keyed import KeyedJagged
from jagged.torch._names import join_names, reword
from jagged.torch._trace import Operand, Traced, trace

# The operands, the offsets of each partition, and the captured tensors.
Inputs = tuple[list[Tensor], list[Tensor], list[Tensor]]

_PLANS_PER_FUNCTION = 64


class Plan:
    """A traced program, the calls that it is right for, and the form of their results."""

    def __init__(
        self, traced: Traced, match: Callable[..., Inputs | None], body: "_FlatBody"
    ) -> None:
        self.traced = traced
        self.program = Program(traced.text)
        self.match = match
        self.partitions = tuple(traced.partitions)
        self.results = None if body.results.is_leaf() else body.results
        name = getattr(_code_of(body.function), "co_name", type(body.function).__name__)
        self.labels = [*body.operand_labels, *body.offset_labels]
        self.names = join_names(f"map_rows({name})", self.labels)
        self.per_row = [i for i, operand in enumerate(body.operands) if operand.per_row]
        # False if the body read a tensor that `match` cannot find again.
        self.reusable = True
        self.has_host_scalars = False

    def arguments(self, inputs: Inputs, totals: Sequence[int] | None) -> list[Any]:
        if totals is not None and len(totals) != self.traced.num_totals:
            raise ValueError(
                f"with_totals got {len(totals)} totals, but the results have "
                f"{self.traced.num_totals} that only the data knows"
            )
        arguments: list[Any] = self.traced.arguments(*inputs, totals or ())
        if self.has_host_scalars:
            device = inputs[0][0].device
            return [a.to(device) if _is_host_scalar(a) else a for a in arguments]
        return arguments

    def run(self, inputs: Inputs, totals: Sequence[int] | None) -> tuple[Tensor, ...]:
        try:
            return run(self.program, *self.arguments(inputs, totals), names=self.names)
        except (CheckError, CompileError, TypeError) as error:
            reword(error, self.names, self._describe_unequal_rows(inputs))
            raise

    def _describe_unequal_rows(self, inputs: Inputs) -> str:
        operands, offsets, _ = inputs
        counts = [(len(operands) + i, bounds.shape[0] - 1) for i, bounds in enumerate(offsets)]
        counts += [(i, operands[i].shape[0]) for i in self.per_row]
        (first, expected), *others = counts
        for other, found in others:
            if guard_or_false(found != expected):
                return f"{self.labels[first]} has {expected} rows, but {self.labels[other]} {found}"
        return ""

    def package(self, outputs: Sequence[Tensor], offsets: Sequence[Tensor]) -> Any:
        """Gives the program's results the form of the function's."""
        offsets = [*offsets, *outputs[len(self.partitions) :]]
        leaves = [
            outputs[i] if partition is None else assemble(outputs[i], offsets[partition])
            for i, partition in enumerate(self.partitions)
        ]
        return leaves[0] if self.results is None else pytree.tree_unflatten(leaves, self.results)


# Plans belong to code, not to function objects, as a lambda in `forward` is new at every call.
_plans: dict[tuple[int, bool], tuple[Plan, ...]] = {}
_last_traces: dict[Hashable, Traced] = {}


def find_plan(
    function: Any, args: Any, kwargs: Any, in_dims: Any, hinted: bool
) -> tuple[Plan, Inputs]:
    key = id(_code_of(function)), hinted
    plans = _plans.get(key, ())
    for plan in plans:
        try:
            inputs = plan.match(function, args, kwargs, in_dims, ())
        except (AttributeError, KeyError):  # These objects lack a part that those traced had.
            continue
        if inputs is not None:
            if plan is not plans[0]:
                _plans[key] = (plan, *[other for other in plans if other is not plan])
            return plan, inputs
    plan, inputs = make_plan(function, args, kwargs, in_dims, hinted)
    if plan.reusable:
        _plans[key] = (plan, *plans[: _PLANS_PER_FUNCTION - 1])
    return plan, inputs


def _code_of(function: Any) -> object:
    if type(function) is functools.partial:
        function = function.func
    is_function = isinstance(function, (types.FunctionType, types.MethodType))
    return getattr(function, "__code__", None) if is_function else type(function)


def make_plan(
    function: Any, args: Any, kwargs: Any, in_dims: Any, hinted: bool, roots: Sequence[object] = ()
) -> tuple[Plan, Inputs]:
    body = _FlatBody(function, args, kwargs, in_dims)
    tensors = [operand.tensor for operand in body.operands]
    offset_dtypes = [offsets.dtype for offsets in body.offsets]
    # Sizes that differ from the last trace of the same code and layers become dynamic.
    kinds = tuple((o.tensor.dtype, o.tensor.dim(), o.partition, o.per_row) for o in body.operands)
    family = tuple(Guard(function, args, kwargs, roots).model), kinds, hinted

    def trace_body() -> Traced:
        previous = _last_traces.get(family)
        return trace(body, body.operands, offset_dtypes, with_totals=hinted, previous=previous)

    traced = trace_body()
    # After the trace, so that the guard sees what the body itself has set up.
    guard = Guard(function, args, kwargs, roots)
    captured = list(traced.captured)
    hidden = [tensor for tensor in tensors if not guard.reaches(tensor)]
    if unknown := {id(tensor) for tensor in captured if not guard.reaches(tensor)}:
        # A constant that the body makes is another object the next time.
        hidden += [tensor for tensor in trace_body().captured if id(tensor) in unknown]

    device = tensors[0].device.type
    guard.require_equal("in_dims", in_dims)
    guard.require_equal("torch.get_default_dtype()", torch.get_default_dtype())
    if torch.amp.is_autocast_available(device):
        enabled = torch.is_autocast_enabled(device)
        guard.require_equal(f"torch.is_autocast_enabled({device!r})", enabled)
        if enabled:
            dtype = torch.get_autocast_dtype(device)
            guard.require_equal(f"torch.get_autocast_dtype({device!r})", dtype)
    shared = [o.tensor for o in body.operands if o.partition is None and not o.per_row]
    match = guard.compile(tensors, body.offsets, captured, shared)

    _last_traces[family] = dataclasses.replace(traced, captured=())
    plan = Plan(_last_traces[family], match, body)
    plan.reusable = not hidden
    plan.has_host_scalars = device != "cpu" and any(map(_is_host_scalar, [*shared, *captured]))
    return plan, (tensors, body.offsets, captured)


def _is_host_scalar(argument: Any) -> bool:
    """Whether PyTorch would let this meet the tensors of another device."""
    return isinstance(argument, Tensor) and argument.dim() == 0 and argument.is_cpu


class _FlatBody:
    """A row function as the tracer wants it: from a list of tensors to a list of tensors."""

    results: pytree.TreeSpec

    def __init__(self, function: Any, args: Any, kwargs: Any, in_dims: Any) -> None:
        self.function = function
        self.offsets: list[Tensor] = []
        leaves, structure = pytree.tree_flatten(
            args, is_leaf=lambda x: isinstance(x, Jagged | KeyedJagged)
        )
        dims = pytree._broadcast_to_and_flatten(in_dims, structure)
        if dims is None:
            raise ValueError(
                f"in_dims={in_dims!r} does not fit the {len(args)} positional arguments: it must "
                "be 0, or a tuple with 0, None or a matching container for each"
            )
        marked = [self._mark(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True)]
        if not self.offsets:
            raise ValueError("map_rows needs a Jagged positional argument whose in_dims is 0")
        found, self._structure = pytree.tree_flatten_with_path(
            (pytree.tree_unflatten(marked, structure), kwargs),
            is_leaf=lambda x: isinstance(x, Operand),
        )
        self._leaves = [Operand(x) if isinstance(x, Tensor) else x for _, x in found]
        # A jagged operand comes first, so that it tells the device.
        self._order = sorted(
            (i for i, leaf in enumerate(self._leaves) if isinstance(leaf, Operand)),
            key=lambda i: self._leaves[i].partition is None,
        )
        self.operands: list[Operand] = [self._leaves[i] for i in self._order]
        paths: list[Any] = [found[i][0] for i in self._order]
        self.operand_labels = [("args", "kwargs")[p[0].idx] + pytree.keystr(p[1:]) for p in paths]
        partitions = [operand.partition for operand in self.operands]
        self.offset_labels = [
            self.operand_labels[partitions.index(p)] for p in range(len(self.offsets))
        ]

    def _mark(self, leaf: Any, dim: Any) -> Any:
        if dim is None:
            return leaf
        if type(dim) is not int or dim != 0:
            raise ValueError(f"in_dims may hold only 0 and None, but holds {dim!r}")
        if isinstance(leaf, Jagged):
            if not any(known is leaf.offsets() for known in self.offsets):
                self.offsets.append(leaf.offsets())
            partition = [known is leaf.offsets() for known in self.offsets].index(True)
            return Operand(leaf.values(), partition=partition)
        if isinstance(leaf, KeyedJagged):
            raise TypeError("map_rows got a KeyedJagged; pass batch[key] or batch.to_dict()")
        if isinstance(leaf, np.ndarray):
            raise TypeError(
                "map_rows got a NumPy array; pass a tensor to give each row an entry, or give it "
                "in_dims None"
            )
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf.is_nested:
            raise TypeError("map_rows got a nested tensor; pass Jagged.from_nested(tensor)")
        if leaf.dim() == 0:
            raise ValueError(
                "a tensor with no axes has no entry for each row; give it in_dims None"
            )
        return Operand(leaf, per_row=True)

    def __call__(self, *rows: Tensor) -> list[Tensor]:
        leaves = list(self._leaves)
        for index, row in zip(self._order, rows, strict=True):
            leaves[index] = row
        args, kwargs = pytree.tree_unflatten(leaves, self._structure)
        results, self.results = pytree.tree_flatten(self.function(*args, **kwargs))
        for result in results or [()]:
            if not isinstance(result, Tensor):
                found = f"{result!r}, a {type(result).__name__}"
                raise TypeError(f"a row function must return tensors, but returned {found}")
        return results
