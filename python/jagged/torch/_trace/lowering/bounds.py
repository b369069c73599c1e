"""`clamp`, `fmax` and `fmin`, whose derivatives at a tie differ between PyTorch's releases."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from ..scalars import Scalar, is_float, select
from ..values import Value
from .promotion import Operand, apply, result_type
from .registry import LOWERINGS, lowers


@functools.cache
def _share_at_tie(op: str, with_tensor: bool) -> float:
    """The part of the gradient that this PyTorch gives the first of two equal operands."""

    def measure() -> float:
        x = torch.zeros((), requires_grad=True)
        # Calling the node itself does not start autograd's threads, which a `fork` would lose.
        gradients: Any = getattr(torch, op)(x, x.detach() if with_tensor else 0).grad_fn(x + 1)
        return float((gradients[0] if with_tensor else gradients).detach())

    # A new thread has none of the tracer's modes.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(measure).result()


def _choose(is_max: bool, share: float, x: Scalar, other: Scalar, keeps_x: Scalar) -> Scalar:
    """The larger or the smaller, or `x` if `keeps_x`."""
    if share == 0.5:
        return select(keeps_x, x, x.maximum(other) if is_max else x.minimum(other))
    high, low = (x, other) if is_max else (other, x)
    return select((high >= low if share else high > low) | keeps_x, x, other)


def _bound(is_lower: bool, x: Value, bound: Operand, dtype: torch.dtype) -> Value:
    share = _share_at_tie("clamp_min", isinstance(bound, Value)) if is_float(dtype) else 1
    return apply(lambda x, y: _choose(is_lower, share, x, y, x.ne(x)), x, bound, common=dtype)


@lowers("clamp", "clamp_min")
def _clamp(x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    dtype = result_type(x, *(bound for bound in (min, max) if bound is not None))
    if min is not None:
        x = _bound(True, x, min, dtype)
    return x if max is None else _bound(False, x, max, dtype)


@lowers("clamp_max")
def _clamp_max(x: Value, max: Operand) -> Value:
    return _clamp(x, None, max)


def _ignoring_nan(is_max: bool, a: Value, b: Value) -> Value:
    share = _share_at_tie("fmax", True) if is_float(result_type(a, b)) else 1

    def formula(a: Scalar, b: Scalar) -> Scalar:
        return select(a.ne(a), b, _choose(is_max, share, a, b, b.ne(b)))

    return apply(formula, a, b)


LOWERINGS["fmax"] = functools.partial(_ignoring_nan, True)
LOWERINGS["fmin"] = functools.partial(_ignoring_nan, False)
