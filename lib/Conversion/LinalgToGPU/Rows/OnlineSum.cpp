#include "OnlineSum.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

namespace {
/// Tells whether values of two stages with equal loops are computed alike.
class StageComparison {
public:
  StageComparison(linalg::GenericOp lhs, linalg::GenericOp rhs) {
    for (OpOperand *left : lhs.getDpsInputOperands())
      for (OpOperand *right : rhs.getDpsInputOperands())
        if (left->get() == right->get() &&
            lhs.getMatchingIndexingMap(left) ==
                rhs.getMatchingIndexingMap(right))
          equal.insert({lhs.getMatchingBlockArgument(left),
                        rhs.getMatchingBlockArgument(right)});
  }

  bool areEqual(Value lhs, Value rhs) {
    if (lhs == rhs || equal.contains({lhs, rhs}))
      return true;
    auto left = dyn_cast<OpResult>(lhs), right = dyn_cast<OpResult>(rhs);
    // Loads are alike too, as no stage writes what another reads by tokens.
    return left && right && left.getResultNumber() == right.getResultNumber() &&
           !isa<memref::AllocOp, memref::AllocaOp>(left.getOwner()) &&
           OperationEquivalence::isEquivalentTo(
               left.getOwner(), right.getOwner(),
               [&](Value x, Value y) { return success(areEqual(x, y)); },
               [&](Value x, Value y) { equal.insert({x, y}); },
               OperationEquivalence::IgnoreLocations);
  }

private:
  DenseSet<std::pair<Value, Value>> equal;
};
} // namespace

static unsigned getBits(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

template <typename... Ops>
static Value skip(Value value) {
  while (isa_and_present<Ops...>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `value` is the result of `peak`, raised to floors that are the same
/// for the whole row, in types that lose nothing of it.
static bool isPeak(Value value, const Stage &user, const Stage &peak) {
  Operation *op = value.getDefiningOp();
  Type exact = skip<arith::ExtFOp>(peak.getValue()).getType();
  if (!op || (value.getType() != exact &&
              getBits(value) <= exact.getIntOrFloatBitWidth()))
    return false;
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return load.getMemRef() == peak.getOutput();
  auto varying = llvm::filter_to_vector(op->getOperands(), [&](Value operand) {
    return operand.getParentRegion() == &user.op->getRegion(0);
  });
  return isa<arith::ExtFOp, arith::TruncFOp, arith::MaxNumFOp,
             arith::MaximumFOp>(op) &&
         varying.size() == 1 && isPeak(varying[0], user, peak);
}

std::optional<OnlineSum> OnlineSum::match(const Kernel &kernel,
                                          const Stage &stage) {
  using enum vector::CombiningKind;
  auto power =
      skip<arith::ExtFOp>(stage.getValue()).getDefiningOp<math::ExpOp>();
  if (stage.combiner.getKind() != ADD || !power)
    return std::nullopt;
  auto difference =
      skip<arith::ExtFOp>(power.getOperand()).getDefiningOp<arith::SubFOp>();
  if (!difference)
    return std::nullopt;
  for (auto [number, peak] : llvm::enumerate(kernel.getAccumulators()))
    if (llvm::is_contained({MAXNUMF, MAXIMUMF}, peak.combiner.getKind()) &&
        peak.getElementType() == stage.getElementType() &&
        isEqualConstantIntOrValue(peak.loopSizes[0], stage.loopSizes[0]) &&
        isPeak(difference.getRhs(), stage, peak) &&
        StageComparison(peak.op, stage.op)
            .areEqual(skip<arith::ExtFOp>(peak.getValue()),
                      skip<arith::ExtFOp>(difference.getLhs())))
      return OnlineSum{&stage, static_cast<unsigned>(number),
                       difference.getRhs()};
  return std::nullopt;
}

static Value createMinusInfinity(CodeBuilder &b, Type type) {
  TypedAttr lowest = b.getFloatAttr(getElementTypeOrSelf(type), -INFINITY);
  if (auto lanes = dyn_cast<VectorType>(type))
    lowest = DenseElementsAttr::get(lanes, lowest);
  return arith::ConstantOp::create(b, lowest);
}

/// If not, the piece's terms are all 0 or NaN, whatever it subtracts.
static Value hasWeight(CodeBuilder &b, Value peak) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, peak,
                               createMinusInfinity(b, peak.getType()));
}

Value OnlineSum::makeFinite(CodeBuilder &b, Value ownPeak) {
  return b.select(hasWeight(b, ownPeak), ownPeak, 0);
}

/// Repeats the ops that `isPeak` has accepted, for the lanes of `maximum`.
static Value replay(CodeBuilder &b, const RowCode &row, const Stage &stage,
                    Value value, Value maximum) {
  auto lanes = dyn_cast<VectorType>(maximum.getType());
  Type type = lanes ? lanes.clone(value.getType()) : value.getType();
  if (value.getParentRegion() != &stage.op->getRegion(0))
    return lanes ? vector::BroadcastOp::create(b, type, row.lookup(value))
                 : row.lookup(value);
  Operation *op = value.getDefiningOp();
  if (isa<memref::LoadOp>(op))
    return maximum;
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, replay(b, row, stage, operand, maximum));
  Value result = b.clone(*op, operands)->getResult(0);
  result.setType(type);
  return result;
}

Value OnlineSum::computeShift(CodeBuilder &b, const RowCode &row,
                              Value maximum) const {
  return replay(b, row, *stage, shift, maximum);
}

Value OnlineSum::rescale(CodeBuilder &b, const RowCode &row, Value ownSum,
                         Value ownPeak, Value rowPeak) const {
  Type type = ownSum.getType();
  auto getShift = [&](Value maximum) -> Value {
    Value lanes = computeShift(b, row, maximum);
    return lanes.getType() == type ? lanes
                                   : arith::ExtFOp::create(b, type, lanes);
  };
  Value ownShift = getShift(ownPeak);
  ownShift =
      b.select(hasWeight(b, ownPeak), ownShift, createMinusInfinity(b, type));
  Value difference = arith::SubFOp::create(b, ownShift, getShift(rowPeak));
  return arith::MulFOp::create(b, ownSum, math::ExpOp::create(b, difference));
}
