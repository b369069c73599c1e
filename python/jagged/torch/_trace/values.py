"""A tensor of the body: a tensor of the IR, and a view of it that costs no op.

Each dimension that PyTorch sees is a product of *axes*, and each axis is one of the IR tensor or a
broadcast. `x.permute(2, 0, 1).reshape(8, 1, n * 4)` of an `x` of shape `[n, 4, 8]` has the
dimensions `(axis 2,), (), (axis 0, axis 1)`. So the permutes and reshapes into which PyTorch
expands `einsum` and `matmul` end up in the indexing maps of one `linalg.generic`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import torch

from . import scalars, sizes, slots
from .errors import refusal
from .graph import Argument, Op, element_type, graph, tensor_type
from .scalars import Number, Scalar
from .sizes import Size


class Axis(NamedTuple):
    size: Size
    # None for a broadcast.
    position: int | None


Dim: TypeAlias = tuple[Axis, ...]


@dataclass(frozen=True)
class Value:
    name: str
    dtype: torch.dtype
    # The shape of the IR tensor. Only axes of size 1 may be missing from `dims`.
    extents: tuple[Size, ...]
    dims: tuple[Dim, ...]
    # A scalar has no axes, and an iota is the position along its one axis. Neither is a tensor.
    form: Literal["tensor", "scalar", "iota"] = "tensor"

    @staticmethod
    def of_tensor(name: str, dtype: torch.dtype, shape: Sequence[Size]) -> Value:
        dims = tuple((Axis(size, position),) for position, size in enumerate(shape))
        return Value(name, dtype, tuple(shape), dims)

    @staticmethod
    def of_argument(argument: Argument) -> Value:
        return Value.of_tensor(argument.name, argument.dtype, argument.shape)

    @staticmethod
    def of_scalar(scalar: Scalar, shape: Sequence[Size] = ()) -> Value:
        scalar = scalar.to(scalar.dtype or torch.int64)
        assert scalar.dtype
        return Value(
            scalar.name, scalar.dtype, (), tuple((Axis(s, None),) for s in shape), "scalar"
        )

    @staticmethod
    def filled(number: Number, dtype: torch.dtype, shape: Sequence[Size] = ()) -> Value:
        return Value.of_scalar(scalars.constant(number, dtype), shape)

    @staticmethod
    def positions(shape: Sequence[Size], dim: int) -> Value:
        """Each element's index in dimension `dim`."""
        if shape[dim] == 1:
            return Value.filled(0, torch.int64, shape)
        dims = tuple((Axis(size, 0 if d == dim else None),) for d, size in enumerate(shape))
        return Value("", torch.int64, (shape[dim],), dims, "iota")

    @property
    def shape(self) -> tuple[Size, ...]:
        # Python 3.11's `cached_property` has a lock, which a `fork` could leave held.
        memo: dict[str, tuple[Size, ...]] = vars(self)
        if "_shape" not in memo:
            memo["_shape"] = tuple(sizes.product(axis.size for axis in dim) for dim in self.dims)
        return memo["_shape"]

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def type(self) -> str:
        return tensor_type(self.extents, self.dtype)

    def dim(self, dim: int, extra: int = 0) -> int:
        """Checks a dimension's number, and counts a negative one from the end."""
        rank = max(self.rank + extra, 1)
        if not -rank <= dim < rank:
            raise refusal(f"dimension {dim} is out of range for the shape {list(self.shape)}")
        return dim % rank

    def with_dims(self, dims: Iterable[Dim]) -> Value:
        return replace(self, dims=tuple(dims))

    def permuted(self, order: Iterable[int]) -> Value:
        return self.with_dims(self.dims[dim] for dim in order)

    def moved(self, source: int, target: int) -> Value:
        dims = list(self.dims)
        dims.insert(target, dims.pop(source))
        return self.with_dims(dims)

    def unsqueezed(self, *dims: int) -> Value:
        result = list(self.dims)
        for dim in sorted(dims):
            result.insert(dim, ())
        return self.with_dims(result)

    def without(self, *dims: int) -> Value:
        return self.with_dims(axes for dim, axes in enumerate(self.dims) if dim not in dims)


def proper(axes: Iterable[Axis]) -> Dim:
    return tuple(axis for axis in axes if axis.size != 1)


def cast(name: str, source: str, target: str) -> str:
    return name if source == target else graph().emit(f"tensor.cast {name} : {source} to {target}")


def regroup(
    x: Value,
    groups: Sequence[Sequence[Size]],
    op: Literal["collapse", "expand"],
    shape: Sequence[Size],
) -> Value:
    """Reshapes the IR tensor of `x` to `shape`, by merging or splitting into `groups` of axes."""
    if len(shape) == len(x.extents):
        return Value.of_tensor(cast(x.name, x.type, tensor_type(shape, x.dtype)), x.dtype, shape)

    def merged_size(group: Sequence[Size]) -> str:
        static = [size for size in group if isinstance(size, int)]
        return slots.in_type(*static) if len(static) == len(group) else "?"

    positions = iter(range(sum(map(len, groups))))
    indices = [[next(positions) for _ in group] for group in groups]
    merged, target = (
        tensor_type(list(map(merged_size, groups)), x.dtype),
        tensor_type(shape, x.dtype),
    )
    if op == "collapse":
        name = graph().emit(f"tensor.collapse_shape {x.name} {indices} : {x.type} into {merged}")
        return Value.of_tensor(cast(name, merged, target), x.dtype, shape)
    operands = f"{cast(x.name, x.type, merged)} {indices} output_shape {graph().mixed(shape)}"
    name = graph().emit(f"tensor.expand_shape {operands} : {merged} into {target}")
    return Value.of_tensor(name, x.dtype, shape)


def unit_groups(shape: Sequence[Size]) -> list[list[Size]]:
    """Groups each size of 1 with a neighbour."""
    groups: list[list[Size]] = []
    for size in shape:
        if groups and (size == 1 or all(other == 1 for other in groups[-1])):
            groups[-1].append(size)
        else:
            groups.append([size])
    return groups if any(size != 1 for size in shape) else []


def without_units(x: Value) -> Value:
    """The same view of an IR tensor that has no axis of size 1."""
    kept = [position for position, size in enumerate(x.extents) if size != 1]
    if len(kept) < len(x.extents):
        memo, key = graph().memo, ("without units", x.name)
        if key not in memo:
            memo[key] = regroup(x, unit_groups(x.extents), "collapse", [x.extents[p] for p in kept])
        x = replace(x, name=memo[key].name, extents=memo[key].extents)
    renumbered: dict[int | None, int] = {old: new for new, old in enumerate(kept)}
    return x.with_dims(
        tuple(Axis(axis.size, renumbered.get(axis.position)) for axis in proper(dim))
        for dim in x.dims
    )


def empty(shape: Sequence[Size], dtype: torch.dtype) -> str:
    return graph().emit(
        f"tensor.empty({graph().dynamic_sizes(shape)}) : {tensor_type(shape, dtype)}"
    )


class Read(NamedTuple):
    """An operand without unit axes, and the loop of each axis of its IR tensor."""

    value: Value
    loops: Sequence[int]


def generic(
    loops: Sequence[Size],
    reads: Sequence[Read],
    output: Sequence[int],
    dtype: torch.dtype,
    payload: Callable[..., Scalar],
    start: Number | None = None,
) -> str:
    """A `linalg.generic`. With a `start` it reduces, and `payload` first gets the partial sum."""
    g = graph()
    shape = [loops[loop] for loop in output]
    type = tensor_type(shape, dtype)
    if start is None:
        init = empty(shape, dtype)
    else:
        first = scalars.constant(start, dtype).name
        init = g.emit(f"tensor.splat {first}[{g.dynamic_sizes(shape)}] : {type}")

    ops: list[Op] = []
    tensors = [read for read in reads if read.value.form == "tensor"]
    with g.emitting_into(ops):
        elements, arguments = [], []
        for value, at in reads:
            if value.form == "iota":
                elements.append(
                    Scalar(g.emit(f"linalg.index {at[0]} : index"), None).to(value.dtype)
                )
            elif value.form == "scalar":
                elements.append(Scalar(value.name, value.dtype))
            else:
                elements.append(Scalar(g.new_name(), value.dtype))
                arguments.append(elements[-1])
        arguments.append(Scalar(g.new_name(), dtype))
        result = payload(*([] if start is None else arguments[-1:]), *elements).to(dtype)

    def listed(indices: Iterable[int]) -> str:
        return ", ".join(f"d{index}" for index in indices)

    every = range(len(loops))
    maps = (
        f"affine_map<({listed(every)}) -> ({listed(at)})>"
        for at in [*(r.loops for r in tensors), output]
    )
    kinds = ('"parallel"' if loop in output else '"reduction"' for loop in every)
    names, types = (", ".join(getattr(r.value, part) for r in tensors) for part in ("name", "type"))
    return g.emit(
        f"linalg.generic {{indexing_maps = [{', '.join(maps)}],\n"
        f"    iterator_types = [{', '.join(kinds)}]}}\n"
        f"    {f'ins({names} : {types}) ' if tensors else ''}outs({init} : {type}) {{\n"
        f"^bb0({', '.join(f'{a.name}: {a.type}' for a in arguments)}):\n"
        + "".join(f"  {op.text}\n" for op in ops)
        + f"  linalg.yield {result.name} : {element_type(dtype)}\n}} -> {type}"
    )
