// Dense ops that are a few reductions, a sort or a scan.

#include "Decompositions.h"
#include "JaggedDialect/Transforms/Decompose/Decompose.h"
#include "JaggedDialect/Transforms/Utils/Slices.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;

using Kind = arith::AtomicRMWKind;
using Predicate = arith::CmpFPredicate;

/// An elementwise op on `tensor` and on `summaries`, which lack `axis`.
static Value mapAlong(DenseBuilder &b, Value tensor, int64_t axis,
                      ValueRange summaries, Type element,
                      DenseBuilder::ScalarBuilder compute) {
  SmallVector<OpFoldResult> sizes = b.sizes(tensor);
  AffineMap identity = b.getMultiDimIdentityMap(sizes.size());
  SmallVector<AffineMap> maps(summaries.size() + 2, identity.dropResult(axis));
  maps.front() = maps.back() = identity;
  Values inputs = {tensor};
  llvm::append_range(inputs, summaries);
  Value empty = tensor::EmptyOp::create(b, sizes, element);
  return linalg::GenericOp::create(
             b, empty.getType(), inputs, empty, maps,
             SmallVector(sizes.size(), utils::IteratorType::parallel),
             [&](OpBuilder &builder, Location loc, ValueRange elements) {
               DenseBuilder b(loc, builder);
               linalg::YieldOp::create(b, compute(b, elements.drop_back()));
             })
      .getResult(0);
}

Value jagged::reduceAlong(DenseBuilder &b, Value tensor, int64_t axis,
                          Kind kind, Value start) {
  SmallVector<OpFoldResult> sizes = b.sizes(tensor);
  sizes.erase(sizes.begin() + axis);
  return b.reduce(
      tensor, axis, b.filled(sizes, start), [&](DenseBuilder &b, ValueRange x) {
        return arith::getReductionOp(kind, b, b.getLoc(), x[0], x[1]);
      });
}

static Value isZero(DenseBuilder &b, Value scalar) {
  return arith::CmpFOp::create(b, Predicate::OEQ, scalar,
                               b.constant(scalar.getType(), 0));
}

Value jagged::replaceZeroByOne(DenseBuilder &b, Value scalar) {
  return b.select(isZero(b, scalar), b.constant(scalar.getType(), 1), scalar);
}

//===----------------------------------------------------------------------===//
// Sums of exponentials
//===----------------------------------------------------------------------===//

static Value createLargest(DenseBuilder &b, Type type, bool negative) {
  auto real = cast<FloatType>(type);
  return arith::ConstantFloatOp::create(
      b, real, APFloat::getLargest(real.getFloatSemantics(), negative));
}

Exponentials jagged::sumExponentials(DenseBuilder &b, Value values,
                                     Value candidates, int64_t axis) {
  Type wide = getAccumulatorType(getElementTypeOrSelf(values));
  // A finite start keeps a peak of -inf from cancelling with the values.
  Value peak = reduceAlong(b, StopGradientOp::create(b, candidates), axis,
                           Kind::maxnumf, createLargest(b, wide, true));
  Value powers =
      mapAlong(b, values, axis, peak, wide, [&](DenseBuilder &b, ValueRange x) {
        return math::ExpOp::create(
            b, arith::SubFOp::create(b, b.convert(x[0], wide), x[1]));
      });
  return {peak, powers,
          reduceAlong(b, powers, axis, Kind::addf, b.constant(wide, 0))};
}

Value jagged::buildDecomposition(DenseBuilder &b, LogSumExpOp op) {
  Type element = op.getType().getElementType();
  Value values = op.getValues();
  Value belowInfinity = b.map(b.sizes(values), element, values,
                              [&](DenseBuilder &b, ValueRange x) {
                                return arith::MinimumFOp::create(
                                    b, x[0], createLargest(b, element, false));
                              });
  Exponentials sum = sumExponentials(b, values, belowInfinity,
                                     static_cast<int64_t>(op.getAxis()));
  auto finish = [&](DenseBuilder &b, ValueRange x) {
    Value logarithm = math::LogOp::create(b, replaceZeroByOne(b, x[0]));
    return b.select(
        isZero(b, x[0]),
        arith::getIdentityValue(Kind::maximumf, element, b, b.getLoc()),
        b.convert(b.add(logarithm, x[1]), element));
  };
  return b.castTo(
      b.map(b.sizes(sum.total), element, {sum.total, sum.peak}, finish),
      op.getType());
}

Value jagged::buildDecomposition(DenseBuilder &b, linalg::SoftmaxOp op) {
  Value result = op.getResult().front();
  Type element = getElementTypeOrSelf(result);
  auto axis = static_cast<int64_t>(op.getDimension());
  Exponentials sum = sumExponentials(b, op.getInput(), op.getInput(), axis);
  auto divide = [&](DenseBuilder &b, ValueRange x) {
    return b.convert(arith::DivFOp::create(b, x[0], replaceZeroByOne(b, x[1])),
                     element);
  };
  return b.castTo(mapAlong(b, sum.powers, axis, sum.total, element, divide),
                  result.getType());
}

//===----------------------------------------------------------------------===//
// Choosing entries
//===----------------------------------------------------------------------===//

Value jagged::buildDecomposition(DenseBuilder &b, ArgmaxOp op) {
  Value values = op.getValues();
  auto axis = static_cast<int64_t>(op.getAxis());
  Type i64 = b.getI64Type();
  Type wide = getAccumulatorType(getElementTypeOrSelf(values));
  bool isFloat = isa<FloatType>(wide);
  Kind kind = isFloat ? Kind::maximumf : Kind::maxs;
  Value peak = reduceAlong(b, values, axis, kind,
                           arith::getIdentityValue(kind, wide, b, b.getLoc()));
  // Without its sign, -1 is above every position.
  Value none = b.constant(i64, -1);
  auto mark = [&](DenseBuilder &b, ValueRange x) {
    Value entry = b.convert(x[0], wide);
    Value isPeak =
        isFloat
            ? b.either(arith::CmpFOp::create(b, Predicate::OEQ, entry, x[1]),
                       arith::CmpFOp::create(b, Predicate::UNO, entry, entry))
            : b.eq(entry, x[1]);
    return b.select(isPeak, b.convert(linalg::IndexOp::create(b, axis), i64),
                    none);
  };
  return b.castTo(reduceAlong(b, mapAlong(b, values, axis, peak, i64, mark),
                              axis, Kind::minu, none),
                  op.getType());
}

static OpFoldResult getSmaller(DenseBuilder &b, OpFoldResult lhs,
                               OpFoldResult rhs) {
  return affine::makeComposedFoldedAffineMin(
      b, b.getLoc(), b.getMultiDimIdentityMap(2), {lhs, rhs});
}

SmallVector<Value> jagged::buildDecomposition(DenseBuilder &b, TopKOp op) {
  TensorType type = op.getKeys().getType();
  auto sort = SortOp::create(b, type, type.clone(b.getI64Type()), op.getKeys(),
                             /*descending=*/true, op.getAxis());
  SmallVector<OpFoldResult> sizes = b.sizes(op.getKeys());
  sizes[op.getAxis()] = getSmaller(b, sizes[op.getAxis()], op.getK());
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  return llvm::map_to_vector(sort.getResults(), [&](OpResult all) {
    Value first = createExtractSlice(b, all, offsets, sizes, strides);
    return b.castTo(first, op->getResult(all.getResultNumber()).getType());
  });
}

/// Entry `i` of the result is where the running count of the mask passes `i`.
Value jagged::buildDecomposition(DenseBuilder &b, CompactOp op) {
  Type i64 = b.getI64Type();
  Value mask = op.getMask();
  OpFoldResult length = b.size(mask, 0);
  Value ones = b.map(length, i64, mask, [&](DenseBuilder &b, ValueRange x) {
    return arith::ExtUIOp::create(b, i64, x[0]);
  });
  Value count = tensor::ExtractOp::create(
      b, reduceAlong(b, ones, 0, Kind::addi, b.constant(i64, 0)), ValueRange());
  Value total = op.getTotal();
  if (!total && !op.getType().isDynamicDim(0))
    total = b.index(op.getType().getDimSize(0));
  OpFoldResult size;
  if (total) {
    RequireOp::create(b, b.eq(count, b.convert(total, i64)),
                      "the mask keeps {} values, but the total is given as {}",
                      ValueRange{count, total});
    size = total;
  } else {
    // The minimum shows that the source's room is enough for the result.
    size = getSmaller(b, b.convert(count, b.getIndexType()), length);
  }

  Value counts =
      CumsumOp::create(b, ones.getType(), CumsumKind::Inclusive, ones);
  Value positions = b.generate(size, i64, [&](DenseBuilder &b, ValueRange at) {
    Value rank = b.convert(at[0], i64);
    Value position = b.partitionPoint(0, b.index(length), [&](Value i) {
      return b.le(tensor::ExtractOp::create(b, counts, i).getResult(), rank);
    });
    return b.convert(position, i64);
  });
  return GatherOp::create(b, op.getType(), op.getValues(), positions, Value());
}
