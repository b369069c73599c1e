// Reductions along a row, their transpose, and softmax.

#include "Decompositions.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::jagged;

static arith::AtomicRMWKind getCombiner(ReduceKind kind, Type element) {
  using Kind = arith::AtomicRMWKind;
  bool isFloat = isa<FloatType>(element);
  if (kind == ReduceKind::Max)
    return isFloat ? Kind::maximumf : Kind::maxs;
  if (kind == ReduceKind::Min)
    return isFloat ? Kind::minimumf : Kind::mins;
  return isFloat ? Kind::addf : Kind::addi;
}

Value jagged::buildDecomposition(DenseBuilder &b, ReduceOp op) {
  Type element = op.getType().getElementType();
  Type wide = getAccumulatorType(element);
  arith::AtomicRMWKind kind = getCombiner(op.getKind(), wide);
  bool isMean = op.getKind() == ReduceKind::Mean;

  auto buildRow = [&](DenseBuilder &b, Value, ValueRange x) {
    Value total = reduceAlong(
        b, x[0], 0, kind, arith::getIdentityValue(kind, wide, b, b.getLoc()));
    if (!isMean && !op.getEmpty())
      return b.convertElements(total, element);
    Value length = b.convert(b.index(b.size(x[0], 0)), b.getI64Type());
    auto finish = [&](DenseBuilder &b, ValueRange totals) -> Value {
      Value result = totals[0];
      if (isMean)
        result = arith::DivFOp::create(
            b, result, arith::SIToFPOp::create(b, wide, length));
      result = b.convert(result, element);
      if (!op.getEmpty())
        return result;
      return b.select(b.eq(length, 0), op.getEmpty(), result);
    };
    return b.map(b.sizes(total), element, total, finish);
  };
  SmallVector<OpFoldResult> sizes = b.sizes(op.getValues());
  return b.mapRows(op.getRows(), {{op.getValues(), op.getRows()}},
                   RowKind::PerRow, op.getType(), ArrayRef(sizes).drop_front(),
                   buildRow);
}

Value jagged::buildDecomposition(DenseBuilder &b, BroadcastOp op) {
  auto buildRow = [&](DenseBuilder &b, Value, ValueRange x) {
    SmallVector<OpFoldResult> sizes = b.sizes(x[0]);
    sizes.insert(sizes.begin(), b.size(x[1], 0));
    return b.map(sizes, op.getType().getElementType(), x[0],
                 [](DenseBuilder &, ValueRange entry) { return entry[0]; });
  };
  SmallVector<OpFoldResult> sizes = b.sizes(op.getEntries());
  return b.mapRows(
      op.getRows(), {{op.getEntries()}, b.lengthCarrier(op.getRows())},
      RowKind::Over, op.getType(), ArrayRef(sizes).drop_front(), buildRow);
}

static Value softmaxOfRow(DenseBuilder &b, Value row) {
  using Kind = arith::AtomicRMWKind;
  Type element = getElementTypeOrSelf(row);
  auto wide = cast<FloatType>(getAccumulatorType(element));
  SmallVector<OpFoldResult> sizes = b.sizes(row);
  Value zero = b.constant(wide, 0);

  // A finite maximum makes a row of -inf give 0 and not NaN. A NaN in the row
  // is skipped here, and spreads through the sum.
  Value lowest = arith::ConstantFloatOp::create(
      b, wide, APFloat::getLargest(wide.getFloatSemantics(), true));
  Value peak = reduceAlong(b, row, 0, Kind::maxnumf, lowest);
  Value powers =
      b.map(sizes, wide, {row, peak}, [&](DenseBuilder &b, ValueRange x) {
        return math::ExpOp::create(
            b, arith::SubFOp::create(b, b.convert(x[0], wide), x[1]));
      });
  Value total = reduceAlong(b, powers, 0, Kind::addf, zero);
  Value scale =
      b.map(b.sizes(total), wide, total, [&](DenseBuilder &b, ValueRange x) {
        Value one = b.constant(wide, 1);
        Value isZero =
            arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x[0], zero);
        return arith::DivFOp::create(
            b, one, arith::SelectOp::create(b, isZero, one, x[0]));
      });
  return b.map(
      sizes, element, {powers, scale}, [&](DenseBuilder &b, ValueRange x) {
        return b.convert(arith::MulFOp::create(b, x[0], x[1]), element);
      });
}

Value jagged::buildDecomposition(DenseBuilder &b, SoftmaxOp op) {
  SmallVector<OpFoldResult> sizes = b.sizes(op.getValues());
  return b.mapRows(op.getRows(), {{op.getValues(), op.getRows()}},
                   RowKind::Over, op.getType(), ArrayRef(sizes).drop_front(),
                   [&](DenseBuilder &b, Value, ValueRange x) {
                     Value kept =
                         softmaxOfRow(b, b.truncate(x[0], op.getCap()));
                     return op.getCap() ? b.padTo(kept, b.size(x[0], 0)) : kept;
                   });
}
