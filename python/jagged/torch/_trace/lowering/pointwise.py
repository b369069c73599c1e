"""Elementwise ops and activations.

The compiler differentiates these formulas, so each is written to have PyTorch's derivative at its
kinks, and to feed no infinity to the side of a `select` that isn't taken.
"""

import math
import operator
from collections.abc import Callable
from functools import partial

import torch

from .. import layout, scalars
from ..errors import refusal
from ..loops import convert, elementwise, note_factors
from ..scalars import Scalar, is_float, select
from ..values import Value
from .promotion import Operand, apply, as_filling, floating, result_type
from .registry import LOWERINGS, lowers

Formula = Callable[..., Scalar]


def _on_floats(formula: Formula, *operands: Operand) -> Value:
    return apply(formula, *operands, common=floating(result_type(*operands)))


def _on_numbers(formula: Formula, *operands: Operand) -> Value:
    """Booleans count as 0 and 1."""
    dtype = result_type(*operands)
    return apply(
        formula, *operands, common=torch.int32 if dtype is torch.bool else dtype, result=dtype
    )


def _predicate(formula: Formula, *operands: Operand) -> Value:
    return apply(formula, *operands, result=torch.bool)


def _logical(formula: Formula, *operands: Operand) -> Value:
    return apply(formula, *operands, common=torch.bool)


def _math(function: str) -> Formula:
    return lambda x, *others: x.math(function, *others)


def _rounding(function: str) -> Formula:
    return lambda x: x.math(function) if is_float(x.dtype) else x


def _falling(x: Scalar) -> Scalar:
    """`exp(-|x|)`, with the derivative of `exp(-x)` at 0."""
    return select(x >= 0, -x, x).math("exp")


def _sigmoid(x: Scalar) -> Scalar:
    power = _falling(x)
    return select(x >= 0, 1, power) / (1 + power)


def _log_sigmoid(x: Scalar) -> Scalar:
    return select(x >= 0, 0, x) - _falling(x).math("log1p")


def _relu6(x: Scalar) -> Scalar:
    return select(x <= 0, 0, select(x >= 6, 6, x))


def _sign(x: Scalar) -> Scalar:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _floor_divide(a: Scalar, b: Scalar) -> Scalar:
    if not is_float(a.dtype):
        return a.apply("arith.floordivsi", b)
    # The rounded quotient may reach the next integer.
    quotient = select(b.eq(0) | abs(b).eq(math.inf), a / b, (a - a % b) / b)
    return (quotient + 0.5).math("floor")


def _shift_count(count: Scalar) -> tuple[Scalar, Scalar]:
    """Whether IR defines a shift by `count`, and that count or else the largest that it does."""
    assert count.dtype
    largest = 8 * count.dtype.itemsize - 1
    is_defined = (count >= 0) & (count <= largest)
    return is_defined, select(is_defined, count, largest)


def _shift_left(x: Scalar, count: Scalar) -> Scalar:
    is_defined, count = _shift_count(count)
    return select(is_defined, x << count, 0)


def _shift_right(x: Scalar, count: Scalar) -> Scalar:
    return x >> _shift_count(count)[1]


def _register(wrapper: Callable[..., Value], **formulas: Formula) -> None:
    LOWERINGS.update({name: partial(wrapper, formula) for name, formula in formulas.items()})


_FUNCTIONS = "acos acosh asin asinh atan atan2 atanh copysign cos cosh erf erfc exp exp2 expm1 log"
_FUNCTIONS += " log10 log1p log2 rsqrt sin sinh sqrt tan tanh"
_register(_on_floats, **{name: _math(name) for name in _FUNCTIONS.split()})
_register(
    _on_floats,
    reciprocal=lambda x: 1 / x,
    sigmoid=_sigmoid,
    silu=lambda x: x * _sigmoid(x),
    mish=lambda x: x * (-_log_sigmoid(-x)).math("tanh"),
    hardsigmoid=lambda x: _relu6(x + 3) / 6,
    hardswish=lambda x: x * _relu6(x + 3) / 6,
    _prelu_kernel=lambda x, slope: select(x > 0, x, x * slope),
    lerp=lambda a, b, weight: a + weight * (b - a),
)
_register(
    _on_numbers,
    abs=abs,
    neg=operator.neg,
    sign=_sign,
    sgn=_sign,
    ceil=_rounding("ceil"),
    floor=_rounding("floor"),
    trunc=_rounding("trunc"),
    maximum=Scalar.maximum,
    minimum=Scalar.minimum,
    fmod=Scalar.fmod,
    remainder=operator.mod,
    floor_divide=_floor_divide,
    relu=lambda x: select(x <= 0, 0, x),
    threshold=lambda x, limit, value: select(x <= limit, value, x),
    bitwise_left_shift=_shift_left,
    bitwise_right_shift=_shift_right,
    __lshift__=_shift_left,
    __rshift__=_shift_right,
)
_register(
    apply,
    bitwise_and=operator.and_,
    bitwise_or=operator.or_,
    bitwise_xor=operator.xor,
    bitwise_not=operator.invert,
)
_register(
    _logical,
    logical_and=operator.and_,
    logical_or=operator.or_,
    logical_xor=operator.xor,
    logical_not=operator.invert,
)
_register(
    _predicate,
    eq=Scalar.eq,
    ne=Scalar.ne,
    lt=operator.lt,
    le=operator.le,
    gt=operator.gt,
    ge=operator.ge,
    isnan=lambda x: x.ne(x),
    isinf=lambda x: abs(x).eq(math.inf) if is_float(x.dtype) else x.ne(x),
    signbit=lambda x: (
        (scalars.constant(1, x.dtype).math("copysign", x) if is_float(x.dtype) else x) < 0
    ),
)


@lowers("mul")
def _multiply(a: Operand, b: Operand) -> Value:
    product = _on_numbers(operator.mul, a, b)
    if isinstance(a, Value) and isinstance(b, Value):
        note_factors(product, a, b)
    return product


def _scaled_sum(combine: Formula, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    if isinstance(alpha, int) and alpha == 1:
        return _on_numbers(combine, a, b)
    return apply(lambda a, b, alpha: combine(a, b * alpha), a, b, alpha, common=result_type(a, b))


LOWERINGS["add"] = partial(_scaled_sum, operator.add)
LOWERINGS["sub"] = partial(_scaled_sum, operator.sub)


@lowers("rsub")
def _rsub(a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return _scaled_sum(operator.sub, b, a, alpha)


@lowers("div")
def _div(a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return _on_floats(operator.truediv, a, b)
    if rounding_mode == "floor":
        return _on_numbers(_floor_divide, a, b)
    return _on_numbers(lambda a, b: _rounding("trunc")(a / b), a, b)


_POWERS: dict[float, Formula] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: _math("sqrt"),
    -0.5: _math("rsqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@lowers("pow")
def _pow(base: Operand, exponent: Operand) -> Value:
    dtype = result_type(base, exponent)
    if isinstance(exponent, int | float) and exponent in _POWERS:
        if exponent < 0 and not is_float(dtype):
            raise refusal("integers to negative integer powers are not allowed")
        return apply(_POWERS[exponent], base, common=dtype)
    return apply(_math("powf" if is_float(dtype) else "ipowi"), base, exponent)


@lowers("round")
def _round(x: Value, decimals: int = 0) -> Value:
    if decimals == 0:
        return apply(_rounding("roundeven"), x)
    return _on_floats(lambda x, scale: (x * scale).math("roundeven") / scale, x, 10.0**decimals)


@lowers("where")
def _where(condition: Value, yes: Value, no: Value) -> Value:
    dtype, condition = result_type(yes, no), convert(condition, torch.bool)
    return elementwise(select, condition, convert(yes, dtype), convert(no, dtype), dtype=dtype)


@lowers("masked_fill")
def masked_fill(x: Value, mask: Value, value: Operand) -> Value:
    return elementwise(
        lambda x, mask, value: select(mask, value, x), x, mask, as_filling(value, x.dtype)
    )


@lowers("_to_copy", "clone")
def _to_copy(x: Value, dtype: torch.dtype | None = None) -> Value:
    return convert(x, dtype)


@lowers("copy", "fill")
def _copy(x: Value, source: Operand = 0, non_blocking: bool = False) -> Value:
    if isinstance(source, Value) and source.rank > x.rank:
        source = layout.reshape(source, source.shape[source.rank - x.rank :])
    return layout.broadcast_to(as_filling(source, x.dtype), x.shape)


LOWERINGS["zero"] = _copy


@lowers("gelu")
def _gelu(x: Value, approximate: str = "none") -> Value:
    def formula(x: Scalar) -> Scalar:
        if approximate == "tanh":
            step = (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).math("tanh")
        else:
            step = (x * math.sqrt(0.5)).math("erf")
        return 0.5 * x * (1 + step)

    return _on_floats(formula, x)


@lowers("leaky_relu")
def _leaky_relu(x: Value, negative_slope: Operand = 0.01) -> Value:
    return _on_floats(lambda x, slope: select(x > 0, x, x * slope), x, negative_slope)


@lowers("elu")
def _elu(x: Value, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Value:
    def formula(x: Scalar, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Scalar:
        return scale * select(x > 0, x, alpha * select(x > 0, 0, x * input_scale).math("expm1"))

    return _on_floats(formula, x, alpha, scale, input_scale)


@lowers("celu")
def _celu(x: Value, alpha: float = 1) -> Value:
    return _elu(x, alpha, 1, 1 / alpha)


@lowers("hardtanh")
def _hardtanh(x: Value, low: Operand = -1, high: Operand = 1) -> Value:
    return apply(
        lambda x, low, high: select(x <= low, low, select(x >= high, high, x)),
        x,
        low,
        high,
        common=x.dtype,
    )


@lowers("softplus")
def _softplus(x: Value, beta: Operand = 1, threshold: Operand = 20) -> Value:
    def formula(x: Scalar, beta: Scalar, threshold: Scalar) -> Scalar:
        return select(x * beta > threshold, x, -_log_sigmoid(-(x * beta)) / beta)

    return _on_floats(formula, x, beta, threshold)


@lowers("log_sigmoid_forward")
def _log_sigmoid_forward(x: Value) -> tuple[Value, Value]:
    return _on_floats(_log_sigmoid, x), Value.filled(0, x.dtype, x.shape)
