// Rules of the `arith` and `math` ops, on scalars and on tensors.

#include "Builders.h"
#include "JaggedDialect/Transforms/Utils/Logistic.h"
#include "Rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

using namespace mlir;
using namespace mlir::jagged;
using Predicate = arith::CmpFPredicate;

namespace {
/// A scalar whose operators emit ops, so that a rule reads as its formula.
struct Scalar {
  ImplicitLocOpBuilder *b;
  Value value;

  Scalar constant(double number) const {
    return {b, createFloat(*b, value.getType(), number)};
  }
  template <typename OpTy, typename... Scalars>
  Scalar apply(Scalars... others) const {
    return {b, OpTy::create(*b, value, others.value...)};
  }
  Scalar compare(Predicate predicate, Scalar other) const {
    return {b, arith::CmpFOp::create(*b, predicate, value, other.value)};
  }
  Scalar equals(Scalar other) const { return compare(Predicate::OEQ, other); }
  Scalar isZero() const { return equals(constant(0)); }

  Scalar operator-() const { return apply<arith::NegFOp>(); }
  Scalar operator+(Scalar rhs) const { return apply<arith::AddFOp>(rhs); }
  Scalar operator-(Scalar rhs) const { return apply<arith::SubFOp>(rhs); }
  Scalar operator*(Scalar rhs) const { return apply<arith::MulFOp>(rhs); }
  Scalar operator/(Scalar rhs) const { return apply<arith::DivFOp>(rhs); }
  Scalar operator+(double rhs) const { return *this + constant(rhs); }
  Scalar operator-(double rhs) const { return *this - constant(rhs); }
  Scalar operator*(double rhs) const { return *this * constant(rhs); }
};

/// What a rule knows when it gives one operand's term of the result's tangent.
struct Point {
  SmallVector<Scalar> operands;
  Scalar result;
  /// The operand whose term is wanted.
  size_t position;
};
} // namespace

static Scalar operator-(double lhs, Scalar rhs) {
  return rhs.constant(lhs) - rhs;
}

static Scalar select(Scalar condition, Scalar yes, Scalar no) {
  return condition.apply<arith::SelectOp>(yes, no);
}

static Scalar keepIf(Scalar condition, Scalar x) {
  return select(condition, x, x.constant(0));
}

static Scalar sqrt(Scalar x) { return x.apply<math::SqrtOp>(); }

/// -1, 0 or 1.
static Scalar sign(Scalar x) {
  return select(x.isZero(), x.constant(0),
                x.constant(1).apply<math::CopySignOp>(x));
}

/// Sums `getTerm` over the operands with a tangent. On tensors all of that is
/// one `linalg.generic`.
static void emitTerms(Operation *op, ImplicitLocOpBuilder &b,
                      TangentMap &tangents,
                      function_ref<Scalar(const Point &, Scalar)> getTerm) {
  Value result = op->getResult(0);
  SmallVector<Value> inputs{result};
  llvm::append_range(inputs, op->getOperands());
  SmallVector<size_t> positions;
  for (auto [position, operand] : llvm::enumerate(op->getOperands())) {
    if (Value tangent = tangents.lookup(operand)) {
      inputs.push_back(tangent);
      positions.push_back(position);
    }
  }
  auto build = [&](ImplicitLocOpBuilder &body, ValueRange elements) {
    Point point{{}, {&body, elements.front()}, 0};
    for (Value operand : elements.slice(1, op->getNumOperands()))
      point.operands.push_back({&body, operand});
    Value sum;
    for (auto [position, tangent] :
         llvm::zip_equal(positions, elements.take_back(positions.size()))) {
      point.position = position;
      sum = addTerms(body, sum, getTerm(point, {&body, tangent}).value);
    }
    return sum;
  };
  tangents.set(result, createElementwise(b, inputs, build));
}

template <auto GetTerm>
static void emitJvpByTerms(Operation *op, ImplicitLocOpBuilder &b,
                           TangentMap &tangents) {
  emitTerms(op, b, tangents, GetTerm);
}

/// `Rule` takes the operand, the result and the operand's tangent.
template <typename Rule>
static Scalar getUnaryTerm(const Point &point, Scalar tangent) {
  return Rule()(point.operands[0], point.result, tangent);
}

template <typename OpTy, typename Rule>
static void attachUnary(MLIRContext *context, Rule /*rule*/) {
  attachJvp<OpTy, emitJvpByTerms<getUnaryTerm<Rule>>>(context);
}

static void emitZeroJvp(Operation *, ImplicitLocOpBuilder &, TangentMap &) {}

//===----------------------------------------------------------------------===//
// arith
//===----------------------------------------------------------------------===//

static void emitAddJvp(arith::AddFOp op, ImplicitLocOpBuilder &b,
                       TangentMap &tangents) {
  tangents.set(op, addTerms(b, tangents.lookup(op.getLhs()),
                            tangents.lookup(op.getRhs())));
}

static void emitSubJvp(arith::SubFOp op, ImplicitLocOpBuilder &b,
                       TangentMap &tangents) {
  Value lhs = tangents.lookup(op.getLhs());
  Value rhs = tangents.lookup(op.getRhs());
  if (lhs && rhs)
    tangents.set(op, arith::SubFOp::create(b, lhs, rhs));
  else
    tangents.set(op, lhs ? lhs : arith::NegFOp::create(b, rhs));
}

static Scalar getDivTerm(const Point &point, Scalar d) {
  Scalar divisor = point.operands[1];
  return point.position == 0 ? d / divisor : d * -(point.result / divisor);
}

/// Step by step, a logistic function's derivative would take four times the
/// ops.
static void emitDivJvp(arith::DivFOp op, ImplicitLocOpBuilder &b,
                       TangentMap &tangents) {
  Value x = matchLogistic(op);
  if (!x)
    return emitTerms(op, b, tangents, getDivTerm);
  auto build = [](ImplicitLocOpBuilder &body, ValueRange elements) {
    Scalar y = {&body, elements[0]}, d = {&body, elements[1]};
    return (d * (y * (1 - y))).value;
  };
  tangents.set(op, createElementwise(b, {op, tangents.lookup(x)}, build));
}

static Scalar getRemTerm(const Point &point, Scalar d) {
  if (point.position == 0)
    return d;
  return d * ((point.result - point.operands[0]) / point.operands[1]);
}

/// The operands equal to the result share its derivative.
static Scalar getExtremumTerm(const Point &point, Scalar d) {
  Scalar share = select(point.operands[0].equals(point.operands[1]),
                        d.constant(0.5), d.constant(1));
  return keepIf(point.operands[point.position].equals(point.result), d * share);
}

static Scalar getSelectTerm(const Point &point, Scalar d) {
  return point.position == 1 ? keepIf(point.operands[0], d)
                             : select(point.operands[0], d.constant(0), d);
}

static void transposeAdd(arith::AddFOp op, ImplicitLocOpBuilder &b,
                         CotangentMap &cotangents) {
  for (Value operand : op->getOperands())
    cotangents.add(b, operand, cotangents.lookup(op));
}

static void transposeSub(arith::SubFOp op, ImplicitLocOpBuilder &b,
                         CotangentMap &cotangents) {
  Value cotangent = cotangents.lookup(op);
  cotangents.add(b, op.getLhs(), cotangent);
  cotangents.add(b, op.getRhs(), arith::NegFOp::create(b, cotangent));
}

/// The transpose of scaling one operand is the same scaling.
static void transposeScaling(Operation *op, ImplicitLocOpBuilder &b,
                             CotangentMap &cotangents) {
  unsigned position = cotangents.isLinear(op->getOperand(0)) ? 0 : 1;
  Operation *term = b.clone(*op);
  term->setOperand(position, cotangents.lookup(op->getResult(0)));
  cotangents.add(b, op->getOperand(position), term->getResult(0));
}

static void transposeCast(Operation *op, ImplicitLocOpBuilder &b,
                          CotangentMap &cotangents) {
  Value operand = op->getOperand(0);
  cotangents.add(b, operand,
                 castElements(b, cotangents.lookup(op->getResult(0)),
                              getElementTypeOrSelf(operand)));
}

static void transposeSelect(arith::SelectOp op, ImplicitLocOpBuilder &b,
                            CotangentMap &cotangents) {
  Value cotangent = cotangents.lookup(op);
  Value zero = createZerosLike(b, cotangent);
  Value condition = op.getCondition();
  cotangents.add(b, op.getTrueValue(),
                 arith::SelectOp::create(b, condition, cotangent, zero));
  cotangents.add(b, op.getFalseValue(),
                 arith::SelectOp::create(b, condition, zero, cotangent));
}

static void attachArithRules(MLIRContext *context, arith::ArithDialect *) {
  using namespace arith;
  attachRules<AddFOp, emitAddJvp, transposeAdd>(context);
  attachRules<SubFOp, emitSubJvp, transposeSub>(context);
  attachRules<NegFOp, emitLinearJvp, transposeScaling>(context);
  attachRules<MulFOp, emitProductJvp, transposeScaling>(context);
  attachRules<DivFOp, emitDivJvp, transposeScaling>(context);
  attachRules<ExtFOp, emitLinearJvp, transposeCast>(context);
  attachRules<TruncFOp, emitLinearJvp, transposeCast>(context);
  attachRules<SelectOp, emitJvpByTerms<getSelectTerm>, transposeSelect>(
      context);
  attachJvp<RemFOp, emitJvpByTerms<getRemTerm>>(context);
  attachJvp<MaximumFOp, emitJvpByTerms<getExtremumTerm>>(context);
  attachJvp<MinimumFOp, emitJvpByTerms<getExtremumTerm>>(context);
  attachJvp<MaxNumFOp, emitJvpByTerms<getExtremumTerm>>(context);
  attachJvp<MinNumFOp, emitJvpByTerms<getExtremumTerm>>(context);
}

//===----------------------------------------------------------------------===//
// math
//===----------------------------------------------------------------------===//

/// At a base of 0, the slope of `x^0` and of `0^y` is 0 and not `0 * inf`.
static Scalar getPowTerm(const Point &point, Scalar d) {
  Scalar base = point.operands[0];
  Scalar exponent = point.operands[1];
  Scalar one = base.constant(1);
  Scalar safeBase = select(base.isZero(), one, base);
  if (point.position == 1)
    return d * (point.result * safeBase.apply<math::LogOp>());
  base = select(exponent.isZero(), safeBase, base);
  return d * (exponent * base.apply<math::PowFOp>(exponent - 1));
}

static Scalar getIntegerPowTerm(const Point &point, Scalar d) {
  ImplicitLocOpBuilder &b = *d.b;
  Scalar base = point.operands[0];
  Scalar power = point.operands[1];
  Scalar factor{&b,
                arith::SIToFPOp::create(b, base.value.getType(), power.value)};
  Scalar one{&b, arith::ConstantOp::create(
                     b, b.getIntegerAttr(power.value.getType(), 1))};
  Scalar lower =
      select(factor.isZero(), power, power.apply<arith::SubIOp>(one));
  return d * (factor * base.apply<math::FPowIOp>(lower));
}

static Scalar getAtan2Term(const Point &point, Scalar d) {
  Scalar y = point.operands[0];
  Scalar x = point.operands[1];
  Scalar square = x * x;
  square = square + y * y;
  return d * ((point.position == 0 ? x : -y) / square);
}

static Scalar getFmaTerm(const Point &point, Scalar d) {
  return point.position == 2 ? d : d * point.operands[1 - point.position];
}

static Scalar getCopySignTerm(const Point &point, Scalar d) {
  if (point.position == 1)
    return {d.b, Value()};
  Scalar before = sign(point.operands[0]);
  return d * (before * sign(point.result));
}

/// At a bound, the derivative goes to the value.
static Scalar getClampTerm(const Point &point, Scalar d) {
  Scalar x = point.operands[0];
  if (point.position == 0)
    return keepIf(x.equals(point.result), d);
  Predicate beyond = point.position == 1 ? Predicate::OLT : Predicate::OGT;
  return keepIf(x.compare(beyond, point.result), d);
}

static Scalar getErfSlope(Scalar x) {
  return (-(x * x)).apply<math::ExpOp>() * (2 * std::numbers::inv_sqrtpi);
}

static void emitSincosJvp(math::SincosOp op, ImplicitLocOpBuilder &b,
                          TangentMap &tangents) {
  Value d = tangents.lookup(op.getOperand());
  tangents.set(op.getSin(), arith::MulFOp::create(b, d, op.getCos()));
  tangents.set(op.getCos(), arith::MulFOp::create(
                                b, d, arith::NegFOp::create(b, op.getSin())));
}

static void attachMathRules(MLIRContext *context, math::MathDialect *) {
  using namespace math;
  using std::numbers::ln10;
  using std::numbers::ln2;
  // Each formula gives the tangent of `y = op(x)` from the tangent `d` of `x`.
#define UNARY(OpTy, formula)                                                   \
  attachUnary<OpTy>(context,                                                   \
                    [](Scalar x, Scalar y, Scalar d) { return formula; })
  UNARY(AbsFOp, d * sign(x));
  UNARY(ExpOp, d * y);
  UNARY(Exp2Op, d * (y * ln2));
  UNARY(ExpM1Op, d * (y + 1));
  UNARY(LogOp, d / x);
  UNARY(Log2Op, d / (x * ln2));
  UNARY(Log10Op, d / (x * ln10));
  UNARY(Log1pOp, d / (x + 1));
  UNARY(SqrtOp, d / (y * 2));
  UNARY(RsqrtOp, d * (y / x * -0.5));
  UNARY(CbrtOp, d / (y * y * 3));
  UNARY(SinOp, d * x.apply<CosOp>());
  UNARY(CosOp, d * -x.apply<SinOp>());
  UNARY(TanOp, d * (y * y + 1));
  UNARY(SinhOp, d * x.apply<CoshOp>());
  UNARY(CoshOp, d * x.apply<SinhOp>());
  UNARY(TanhOp, d * (1 - y * y));
  UNARY(AsinOp, d / sqrt(1 - x * x));
  UNARY(AcosOp, d / -sqrt(1 - x * x));
  UNARY(AtanOp, d / (x * x + 1));
  UNARY(AsinhOp, d / sqrt(x * x + 1));
  UNARY(AcoshOp, d / sqrt(x * x - 1));
  UNARY(AtanhOp, d / (1 - x * x));
  UNARY(ErfOp, d * getErfSlope(x));
  UNARY(ErfcOp, d * -getErfSlope(x));
#undef UNARY
  attachJvp<SincosOp, emitSincosJvp>(context);
  attachJvp<PowFOp, emitJvpByTerms<getPowTerm>>(context);
  attachJvp<FPowIOp, emitJvpByTerms<getIntegerPowTerm>>(context);
  attachJvp<Atan2Op, emitJvpByTerms<getAtan2Term>>(context);
  attachJvp<FmaOp, emitJvpByTerms<getFmaTerm>>(context);
  attachJvp<CopySignOp, emitJvpByTerms<getCopySignTerm>>(context);
  attachJvp<ClampFOp, emitJvpByTerms<getClampTerm>>(context);
  attachJvp<CeilOp, emitZeroJvp>(context);
  attachJvp<FloorOp, emitZeroJvp>(context);
  attachJvp<RoundOp, emitZeroJvp>(context);
  attachJvp<RoundEvenOp, emitZeroJvp>(context);
  attachJvp<TruncOp, emitZeroJvp>(context);
}

void jagged::registerElementwiseRules(DialectRegistry &registry) {
  registry.addExtension(attachArithRules);
  registry.addExtension(attachMathRules);
}
