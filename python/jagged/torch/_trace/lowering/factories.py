"""New tensors: filled, counted and random."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from .. import layout, scalars, sizes
from ..errors import refusal
from ..graph import ROW, SEED, graph, tensor_type
from ..loops import convert, elementwise, stop_gradient
from ..scalars import Number, Scalar, select, widened
from ..sizes import Ragged, Size
from ..values import Value
from .promotion import Operand, apply, as_filling, result_type
from .registry import LOWERINGS, lowers


def constant_tensor(tensor: torch.Tensor) -> Value:
    """A tensor that the body made from Python's numbers."""
    if tensor.numel() <= 1:
        number = tensor.item() if tensor.numel() else 0
        return _full(tensor.shape, number, tensor.dtype)
    own = (tensor.to(torch.int8) if tensor.dtype is torch.bool else tensor).cpu().contiguous()
    content = ctypes.string_at(own.data_ptr(), own.nbytes).hex()
    name = graph().emit(
        f'arith.constant dense<"0x{content}"> : {tensor_type(own.shape, own.dtype)}'
    )
    return convert(Value.of_tensor(name, own.dtype, own.shape), tensor.dtype)


def checked_shape(shape: Sequence[Size]) -> Sequence[Size]:
    for size in shape:
        graph().require_at_most(0, size, "expected a size of at least 0, but got {}", size)
    return shape


@lowers("full")
def _full(shape: Sequence[Size], value: Operand, dtype: torch.dtype | None = None) -> Value:
    return layout.broadcast_to(as_filling(value, dtype or result_type(value)), checked_shape(shape))


@lowers("full_like")
def _full_like(x: Value, value: Operand, dtype: torch.dtype | None = None) -> Value:
    return _full(x.shape, value, dtype or x.dtype)


@lowers("new_full")
def _new_full(
    x: Value, shape: Sequence[Size], value: Operand, dtype: torch.dtype | None = None
) -> Value:
    return _full(shape, value, dtype or x.dtype)


@lowers("scalar_tensor")
def _scalar_tensor(value: Operand, dtype: torch.dtype | None = None) -> Value:
    return _full([], value, dtype or torch.get_default_dtype())


def _register(name: str, make: Callable[[Sequence[Size], torch.dtype], Value]) -> None:
    """Registers a factory's plain, `_like` and `new_` forms, which ignore any strides."""
    LOWERINGS[name] = lambda shape, *_, dtype=None: make(
        checked_shape(shape), dtype or torch.get_default_dtype()
    )
    LOWERINGS[f"{name}_like"] = lambda x, dtype=None: make(x.shape, dtype or x.dtype)
    LOWERINGS[f"new_{name}"] = lambda x, shape, *_, dtype=None: make(
        checked_shape(shape), dtype or x.dtype
    )


def _filled(number: Number, shape: Sequence[Size], dtype: torch.dtype) -> Value:
    return Value.filled(number, dtype, shape)


for _name in ("zeros", "empty", "empty_strided", "empty_permuted", "_efficientzerotensor"):
    _register(_name, partial(_filled, 0))
_register("ones", partial(_filled, 1))


@lowers("arange")
def _arange(*bounds: Any, dtype: torch.dtype | None = None) -> Value:
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not isinstance(step, int | float) or step == 0:
        raise refusal(f"expected a step that is a Python number other than 0, but got {step}")
    if all(isinstance(bound, int | float) for bound in bounds):
        size: Size = max(math.ceil((end - start) / step), 0)
    elif all(
        isinstance(bound, Ragged) or (isinstance(bound, int | float) and bound % 1 == 0)
        for bound in bounds
    ):
        first, last = (bound if isinstance(bound, Ragged) else int(bound) for bound in (start, end))
        span, stride = (last - first) * (1 if step > 0 else -1), abs(int(step))
        size = sizes.floor_divide(sizes.maximum(span, 0) + (stride - 1), stride)
    else:
        raise refusal("an arange whose size depends on the row needs whole numbers")
    positions, common = Value.positions([size], 0), result_type(*bounds)
    if step != 1 or start != 0:
        wide = torch.float64 if dtype is torch.float64 else common
        positions = apply(
            lambda i, start, step: start + i * step, positions, start, step, common=wide
        )
    return convert(positions, dtype or common)


@lowers("eye")
def _eye(*shape: Size, dtype: torch.dtype | None = None) -> Value:
    positions = (Value.positions(checked_shape([shape[0], shape[-1]]), dim) for dim in (0, 1))
    return elementwise(Scalar.eq, *positions, dtype=dtype or torch.get_default_dtype())


def _uniform(shape: Sequence[Size], dtype: torch.dtype) -> Value:
    """Each call and each row has a stream of its own."""
    g = graph()
    g.random_streams += 1
    seed = Scalar(g.emit(f"tensor.extract {SEED}[] : tensor<i64>", pinned=True), torch.int64)
    stream = seed + Scalar(ROW, None).to(torch.int64) + (g.random_streams << 40)
    limits = [scalars.of_size(size).to(torch.int64) for size in shape[1:]]

    def draw(position: Scalar, *others: Scalar) -> Scalar:
        for index, limit in zip(others, limits, strict=True):
            position = position * limit + index
        operands = f"{stream.name}, {position.name} : i64, i64"
        return Scalar(g.emit(f"jagged.random {operands} -> {Scalar('', dtype).type}"), dtype)

    positions = [Value.positions(shape, dim) for dim in range(len(shape))]
    return elementwise(draw, *positions or [Value.filled(0, torch.int64)], dtype=dtype)


def _normal(shape: Sequence[Size], dtype: torch.dtype) -> Value:
    def box_muller(u: Scalar, v: Scalar) -> Scalar:
        return (-2 * (1 - u).math("log")).math("sqrt") * (2 * math.pi * v).math("cos")

    return elementwise(
        box_muller, *(_uniform(shape, widened(dtype)) for _ in range(2)), dtype=dtype
    )


_register("rand", _uniform)
_register("randn", _normal)


@lowers("uniform")
def _uniform_between(x: Value, low: Operand = 0.0, high: Operand = 1.0) -> Value:
    return apply(lambda u, low, high: low + u * (high - low), _uniform(x.shape, x.dtype), low, high)


@lowers("exponential")
def _exponential(x: Value, rate: Operand = 1.0) -> Value:
    # Half a step keeps the result above 0, whose logarithm Gumbel noise would take.
    u = _uniform(x.shape, widened(x.dtype))
    return apply(lambda u, rate: -u.maximum(2**-54).math("log") / rate, u, rate, result=x.dtype)


@lowers("randint")
def _randint(*args: Any, dtype: torch.dtype | None = None) -> Value:
    low, high, shape = args if len(args) == 3 else (0, args[0], args[1])
    graph().require_at_most(low + 1, high, "randint got the empty range from {} to {}", low, high)
    offset = apply(
        lambda u, span: u * span,
        _uniform(checked_shape(shape), torch.float64),
        high - low,
        result=torch.int64,
    )
    return apply(lambda offset, low: offset + low, offset, low, result=dtype or torch.int64)


@lowers("bernoulli")
def _bernoulli(x: Value, p: Operand | None = None) -> Value:
    chance = stop_gradient(x) if p is None else p
    return convert(
        apply(lambda u, p: u < p, _uniform(x.shape, torch.float32), chance, result=torch.bool),
        x.dtype,
    )


@lowers("native_dropout")
def _dropout(x: Value, p: float, train: bool | None) -> tuple[Value, Value]:
    if train is False:
        return x, Value.filled(True, torch.bool, x.shape)
    kept = _bernoulli(Value.filled(False, torch.bool, x.shape), 1 - p)
    scaled = apply(lambda x, scale: x * scale, x, 1 / (1 - p) if p < 1 else 0.0)
    return elementwise(lambda x, kept: select(kept, x, 0), scaled, kept), kept
