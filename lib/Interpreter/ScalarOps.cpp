// `arith` and `math` on scalars and tensors, and `affine` index arithmetic.

#include "Frame.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

namespace mlir::jagged::interp {

namespace {
/// An elementwise op before rounding. Missing operands are 0.
using ElementFunction = std::function<Scalar(Scalar, Scalar, Scalar)>;
} // namespace

static uint64_t zeroExtend(int64_t value, unsigned width) {
  return value & llvm::maskTrailingOnes<uint64_t>(width);
}

static ElementFunction getUnaryFloatFunction(StringRef name) {
  using Function = double (*)(double);
  Function function =
      llvm::StringSwitch<Function>(name)
          .Case("arith.extf", [](double x) { return x; })
          .Case("arith.truncf", [](double x) { return x; })
          .Case("jagged.stop_gradient", [](double x) { return x; })
          .Case("arith.negf", [](double x) { return -x; })
          .Case("math.absf", std::fabs)
          .Case("math.acos", std::acos)
          .Case("math.acosh", std::acosh)
          .Case("math.asin", std::asin)
          .Case("math.asinh", std::asinh)
          .Case("math.atan", std::atan)
          .Case("math.atanh", std::atanh)
          .Case("math.cbrt", std::cbrt)
          .Case("math.ceil", std::ceil)
          .Case("math.cos", std::cos)
          .Case("math.cosh", std::cosh)
          .Case("math.erf", std::erf)
          .Case("math.erfc", std::erfc)
          .Case("math.exp", std::exp)
          .Case("math.exp2", std::exp2)
          .Case("math.expm1", std::expm1)
          .Case("math.floor", std::floor)
          .Case("math.log", std::log)
          .Case("math.log10", std::log10)
          .Case("math.log1p", std::log1p)
          .Case("math.log2", std::log2)
          .Case("math.round", std::round)
          .Case("math.roundeven", std::nearbyint)
          .Case("math.rsqrt", [](double x) { return 1 / std::sqrt(x); })
          .Case("math.sin", std::sin)
          .Case("math.sinh", std::sinh)
          .Case("math.sqrt", std::sqrt)
          .Case("math.tan", std::tan)
          .Case("math.tanh", std::tanh)
          .Case("math.trunc", std::trunc)
          .Default(nullptr);
  if (!function)
    return {};
  return [=](Scalar x, Scalar, Scalar) { return Scalar{.f = function(x.f)}; };
}

static ElementFunction getBinaryFloatFunction(StringRef name) {
  using Function = double (*)(double, double);
  Function function =
      llvm::StringSwitch<Function>(name)
          .Case("arith.addf", [](double x, double y) { return x + y; })
          .Case("arith.subf", [](double x, double y) { return x - y; })
          .Case("arith.mulf", [](double x, double y) { return x * y; })
          .Case("arith.divf", [](double x, double y) { return x / y; })
          .Case("arith.remf", std::fmod)
          .Case("arith.maximumf", maximum)
          .Case("arith.minimumf", minimum)
          .Case("arith.maxnumf", std::fmax)
          .Case("arith.minnumf", std::fmin)
          .Case("math.atan2", std::atan2)
          .Case("math.copysign", std::copysign)
          .Case("math.powf", std::pow)
          .Default(nullptr);
  if (!function)
    return {};
  return [=](Scalar x, Scalar y, Scalar) {
    return Scalar{.f = function(x.f, y.f)};
  };
}

/// Ops on the bits of integers, which are zero-extended. A shift by the width
/// or more is poison, so any result will do.
static ElementFunction getUnsignedFunction(StringRef name, unsigned width) {
  using U = uint64_t;
  using Function = U (*)(U, U);
  Function function =
      llvm::StringSwitch<Function>(name)
          .Case("arith.extui", [](U x, U) { return x; })
          .Case("arith.index_castui", [](U x, U) { return x; })
          .Case("arith.addi", [](U x, U y) { return x + y; })
          .Case("arith.subi", [](U x, U y) { return x - y; })
          .Case("arith.muli", [](U x, U y) { return x * y; })
          .Case("arith.divui", [](U x, U y) { return x / y; })
          .Case("arith.remui", [](U x, U y) { return x % y; })
          .Case("arith.ceildivui",
                [](U x, U y) { return llvm::divideCeil(x, y); })
          .Case("arith.andi", [](U x, U y) { return x & y; })
          .Case("arith.ori", [](U x, U y) { return x | y; })
          .Case("arith.xori", [](U x, U y) { return x ^ y; })
          .Case("arith.shli", [](U x, U y) { return x << (y % 64); })
          .Case("arith.shrui", [](U x, U y) { return x >> (y % 64); })
          .Case("arith.maxui", [](U x, U y) { return std::max(x, y); })
          .Case("arith.minui", [](U x, U y) { return std::min(x, y); })
          .Case("math.ctpop", [](U x, U) -> U { return llvm::popcount(x); })
          .Default(nullptr);
  if (!function)
    return {};
  return [=](Scalar x, Scalar y, Scalar) {
    return Scalar{.i = static_cast<int64_t>(function(zeroExtend(x.i, width),
                                                     zeroExtend(y.i, width)))};
  };
}

/// Wraps, where negating or dividing the lowest integer would trap.
static int64_t negate(int64_t x) {
  return static_cast<int64_t>(-static_cast<uint64_t>(x));
}

static int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  uint64_t result = 1, square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square)
    result *= bits & 1 ? square : 1;
  return static_cast<int64_t>(result);
}

static ElementFunction getSignedFunction(StringRef name) {
  using S = int64_t;
  using Function = S (*)(S, S);
  Function function =
      llvm::StringSwitch<Function>(name)
          .Case("arith.extsi", [](S x, S) { return x; })
          .Case("arith.trunci", [](S x, S) { return x; })
          .Case("arith.index_cast", [](S x, S) { return x; })
          .Case("arith.divsi",
                [](S x, S y) { return y == -1 ? negate(x) : x / y; })
          .Case("arith.remsi", [](S x, S y) { return y == -1 ? 0 : x % y; })
          .Case("arith.ceildivsi",
                [](S x, S y) {
                  return y == -1 ? negate(x) : llvm::divideCeilSigned(x, y);
                })
          .Case("arith.floordivsi",
                [](S x, S y) {
                  return y == -1 ? negate(x) : llvm::divideFloorSigned(x, y);
                })
          .Case("arith.shrsi", [](S x, S y) { return x >> (y & 63); })
          .Case("arith.maxsi", [](S x, S y) { return std::max(x, y); })
          .Case("arith.minsi", [](S x, S y) { return std::min(x, y); })
          .Case("math.absi", [](S x, S) { return x < 0 ? negate(x) : x; })
          .Case("math.ipowi", power)
          .Default(nullptr);
  if (!function)
    return {};
  return [=](Scalar x, Scalar y, Scalar) {
    return Scalar{.i = function(x.i, y.i)};
  };
}

static Scalar boolean(bool value) { return {.i = value ? -1 : 0}; }

/// Out of range the result is poison; C++ must not see such a cast.
static Scalar toInteger(double value) {
  if (value >= -0x1p63 && value < 0x1p63)
    return {.i = static_cast<int64_t>(value)};
  if (value >= 0 && value < 0x1p64)
    return {.i = static_cast<int64_t>(static_cast<uint64_t>(value))};
  return {};
}

/// Ops that mix floats, integers and conditions, or take three operands.
static ElementFunction getMixedFunction(Operation *op, ElementType from,
                                        ElementType to) {
  unsigned width = getBitWidth(from);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return [predicate = compare.getPredicate()](Scalar x, Scalar y, Scalar) {
      // Sign extension keeps the unsigned order too.
      return boolean(
          arith::applyCmpPredicate(predicate, APInt(64, x.i), APInt(64, y.i)));
    };
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return [predicate = compare.getPredicate()](Scalar x, Scalar y, Scalar) {
      return boolean(
          arith::applyCmpPredicate(predicate, APFloat(x.f), APFloat(y.f)));
    };
  if (isa<arith::SelectOp>(op))
    return [](Scalar c, Scalar x, Scalar y) { return c.i ? x : y; };
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    auto type = cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
    // Going through `double` would round twice.
    return [=, format = &type.getFloatSemantics(),
            isSigned = isa<arith::SIToFPOp>(op)](Scalar x, Scalar, Scalar) {
      APFloat result(*format);
      result.convertFromAPInt(APInt(width, zeroExtend(x.i, width)), isSigned,
                              APFloat::rmNearestTiesToEven);
      return Scalar{.f = result.convertToDouble()};
    };
  }
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return [](Scalar x, Scalar, Scalar) { return toInteger(x.f); };
  if (isa<arith::BitcastOp>(op))
    return [=](Scalar x, Scalar, Scalar) {
      char bytes[sizeof(Scalar)];
      storeElement(from, x, bytes);
      return loadElement(to, bytes);
    };
  if (isa<math::FmaOp>(op))
    return [](Scalar x, Scalar y, Scalar z) {
      return Scalar{.f = std::fma(x.f, y.f, z.f)};
    };
  if (isa<math::ClampFOp>(op))
    return [](Scalar x, Scalar low, Scalar high) {
      return Scalar{.f = maximum(minimum(x.f, high.f), low.f)};
    };
  if (isa<math::FPowIOp>(op))
    return [](Scalar x, Scalar y, Scalar) {
      return Scalar{.f = std::pow(x.f, static_cast<double>(y.i))};
    };
  if (isa<math::IsNaNOp>(op))
    return [](Scalar x, Scalar, Scalar) { return boolean(std::isnan(x.f)); };
  if (isa<math::IsInfOp>(op))
    return [](Scalar x, Scalar, Scalar) { return boolean(std::isinf(x.f)); };
  if (isa<math::IsFiniteOp>(op))
    return [](Scalar x, Scalar, Scalar) { return boolean(std::isfinite(x.f)); };
  if (isa<math::IsNormalOp>(op)) {
    auto type = cast<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
    double least = APFloat::getSmallestNormalized(type.getFloatSemantics())
                       .convertToDouble();
    return [=](Scalar x, Scalar, Scalar) {
      return boolean(std::isfinite(x.f) && std::fabs(x.f) >= least);
    };
  }
  if (isa<math::CountLeadingZerosOp>(op))
    return [=](Scalar x, Scalar, Scalar) {
      return Scalar{.i = APInt(width, zeroExtend(x.i, width)).countl_zero()};
    };
  if (isa<math::CountTrailingZerosOp>(op))
    return [=](Scalar x, Scalar, Scalar) {
      return Scalar{.i = APInt(width, zeroExtend(x.i, width)).countr_zero()};
    };
  return {};
}

/// The output function of SplitMix64.
static uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

static ElementFunction getRandomFunction(RandomOp op) {
  auto type = cast<FloatType>(getElementTypeOrSelf(op.getType()));
  auto precision = static_cast<int>(type.getFPMantissaWidth());
  return [precision](Scalar seed, Scalar position, Scalar) -> Scalar {
    uint64_t steps = static_cast<uint64_t>(position.i) + 1;
    uint64_t bits = mix(mix(seed.i) + (steps * 0x9e3779b97f4a7c15));
    return {.f = std::ldexp(static_cast<double>(bits >> (64 - precision)),
                            -precision)};
  };
}

static ElementFunction getElementFunction(Operation *op, ElementType from,
                                          ElementType to) {
  if (auto random = dyn_cast<RandomOp>(op))
    return getRandomFunction(random);
  if (auto truncation = dyn_cast<arith::TruncFOp>(op);
      truncation && truncation.getRoundingmode().value_or(
                        arith::RoundingMode::to_nearest_even) !=
                        arith::RoundingMode::to_nearest_even)
    return {};
  StringRef name = op->getName().getStringRef();
  for (const ElementFunction &function :
       {getUnaryFloatFunction(name), getBinaryFloatFunction(name),
        getUnsignedFunction(name, getBitWidth(from)), getSignedFunction(name),
        getMixedFunction(op, from, to)})
    if (function)
      return function;
  return {};
}

namespace {
/// Computes one element of one result of an elementwise op.
struct ElementOp {
  OpResult value;
  ElementFunction function;
  ElementType resultType;
  bool divides;

  LogicalResult apply(Scalar x, Scalar y, Scalar z, Scalar &result) const {
    if (divides && y.i == 0)
      return value.getOwner()->emitOpError("divides by zero");
    result = roundTo(resultType, function(x, y, z));
    return success();
  }
};
} // namespace

static LogicalResult applyToTensors(Frame &frame, const ElementOp &element) {
  Operation *op = element.value.getOwner();
  Value tensor = *llvm::find_if(op->getOperands(), [](Value operand) {
    return isa<RankedTensorType>(operand.getType());
  });
  ArrayRef<int64_t> shape = frame.tensor(tensor).getShape();
  const Scalar zero = {};
  std::array<const Scalar *, 3> operands = {&zero, &zero, &zero};
  std::array<int64_t, 3> steps = {};
  for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
    const Slot &slot = frame[operand];
    steps[number] = isa<RankedTensorType>(operand.getType());
    operands[number] = steps[number] ? slot.tensor.begin() : &slot.scalar;
    if (steps[number] && failed(checkShape(op, "operand " + Twine(number),
                                           slot.tensor.getShape(), shape)))
      return failure();
  }
  FailureOr<Tensor> result = frame.define(element.value, shape);
  if (failed(result))
    return failure();
  for (int64_t i = 0; i < result->size(); ++i)
    if (failed(element.apply(operands[0][i * steps[0]],
                             operands[1][i * steps[1]],
                             operands[2][i * steps[2]], (*result)[i])))
      return failure();
  return success();
}

static Step prepareResult(Frame &frame, OpResult result,
                          ElementFunction function) {
  Operation *op = result.getOwner();
  ElementOp element{
      result, std::move(function), *getElementType(result.getType()),
      isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op)};
  if (isa<RankedTensorType>(result.getType()))
    return [&frame, element] { return applyToTensors(frame, element); };

  if (isFloat(element.resultType) && accumulatesWide(op))
    element.resultType = ElementType::F64;
  static constexpr Scalar zero = {};
  std::array<const Scalar *, 3> operands = {&zero, &zero, &zero};
  for (auto [number, operand] : llvm::enumerate(op->getOperands()))
    operands[number] = &frame.scalar(operand);
  return [element, operands, slot = &frame.scalar(result)] {
    return element.apply(*operands[0], *operands[1], *operands[2], *slot);
  };
}

/// The functions of an op that has two results, or nulls.
static std::pair<ElementFunction, ElementFunction>
getFunctionPair(Operation *op) {
  if (isa<math::SincosOp>(op))
    return {getUnaryFloatFunction("math.sin"),
            getUnaryFloatFunction("math.cos")};
  if (!isa<arith::AddUIExtendedOp, arith::MulSIExtendedOp,
           arith::MulUIExtendedOp>(op))
    return {};
  std::optional<ElementType> type = getElementType(op->getOperand(0).getType());
  if (!type)
    return {};
  unsigned width = getBitWidth(*type);
  if (isa<arith::AddUIExtendedOp>(op))
    return {getUnsignedFunction("arith.addi", width),
            [=](Scalar x, Scalar y, Scalar) {
              return boolean(zeroExtend(x.i, width) > zeroExtend(~y.i, width));
            }};
  auto high = isa<arith::MulSIExtendedOp>(op) ? llvm::APIntOps::mulhs
                                              : llvm::APIntOps::mulhu;
  return {getUnsignedFunction("arith.muli", width),
          [=](Scalar x, Scalar y, Scalar) {
            return Scalar{.i = high(APInt(width, zeroExtend(x.i, width)),
                                    APInt(width, zeroExtend(y.i, width)))
                                   .getSExtValue()};
          }};
}

static Step prepareElementwise(Frame &frame, Operation *op) {
  if (auto [lhs, rhs] = getFunctionPair(op); lhs)
    return [first = prepareResult(frame, op->getOpResult(0), lhs),
            second = prepareResult(frame, op->getOpResult(1), rhs)] {
      return success(succeeded(first()) && succeeded(second()));
    };
  if (op->getNumResults() != 1 || op->getNumOperands() == 0)
    return {};
  std::optional<ElementType> from = getElementType(op->getOperand(0).getType());
  std::optional<ElementType> to = getElementType(op->getResult(0).getType());
  if (!from || !to)
    return {};
  ElementFunction function = getElementFunction(op, *from, *to);
  return function ? prepareResult(frame, op->getOpResult(0), function) : Step();
}

static Scalar toScalar(const APInt &value) {
  return {.i = value.getSExtValue()};
}
static Scalar toScalar(const APFloat &value) {
  return {.f = value.convertToDouble()};
}

static LogicalResult evaluate(Frame &frame, arith::ConstantOp op) {
  Attribute value = op.getValue();
  if (auto integer = dyn_cast<IntegerAttr>(value)) {
    frame.scalar(op) = toScalar(integer.getValue());
    return success();
  }
  if (auto real = dyn_cast<FloatAttr>(value)) {
    frame.scalar(op) = toScalar(real.getValue());
    return success();
  }
  auto elements = dyn_cast<DenseElementsAttr>(value);
  if (!elements)
    return op.emitOpError("expected dense elements, but got ") << value;
  FailureOr<Tensor> result = frame.define(op, elements.getType().getShape());
  if (failed(result))
    return failure();
  auto convert = [](const auto &element) { return toScalar(element); };
  if (isFloat(result->getType()))
    llvm::transform(elements.getValues<APFloat>(), result->begin(), convert);
  else
    llvm::transform(elements.getValues<APInt>(), result->begin(), convert);
  return success();
}

/// Chooses a whole tensor or partition, so the two need not agree in shape.
static LogicalResult evaluate(Frame &frame, arith::SelectOp op) {
  if (isa<TensorType>(op.getType()) &&
      failed(checkShape(op, "a false value",
                        frame.tensor(op.getFalseValue()).getShape(),
                        frame.tensor(op.getTrueValue()).getShape())))
    return failure();
  frame[op] = frame[frame.scalar(op.getCondition()).i ? op.getTrueValue()
                                                      : op.getFalseValue()];
  return success();
}

template <typename OpTy>
  requires llvm::is_one_of<OpTy, affine::AffineApplyOp, affine::AffineMinOp,
                           affine::AffineMaxOp>::value
static LogicalResult evaluate(Frame &frame, OpTy op) {
  AffineMap map = op.getMap();
  Shape operands, results;
  for (Value operand : op->getOperands())
    operands.push_back(frame.scalar(operand).i);
  for (AffineExpr expr : map.getResults()) {
    std::optional<int64_t> result = evaluateAffine(
        expr, operands, ArrayRef(operands).drop_front(map.getNumDims()));
    if (!result)
      return op.emitOpError("divides by a number below 1, given ")
             << formatShape(operands);
    results.push_back(*result);
  }
  frame.scalar(op).i = std::is_same_v<OpTy, affine::AffineMaxOp>
                           ? *llvm::max_element(results)
                           : *llvm::min_element(results);
  return success();
}

Step prepareScalarOp(Frame &frame, Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && !select.getType().isIntOrIndexOrFloat() &&
      select.getCondition().getType().isInteger())
    return prepareAnyOf<arith::SelectOp>(frame, op);
  if (Step step = prepareElementwise(frame, op))
    return step;
  return prepareAnyOf<arith::ConstantOp, affine::AffineApplyOp,
                      affine::AffineMinOp, affine::AffineMaxOp>(frame, op);
}

} // namespace mlir::jagged::interp
