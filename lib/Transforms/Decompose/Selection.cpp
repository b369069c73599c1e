// Selection of rows and of keys. A key's rows are contiguous, so the keyed
// permute moves whole keys, as the rows of a coarser partition.

#include "Decompositions.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;

/// `source[indices]` for a list of indices.
static Value lookUp(DenseBuilder &b, Value source, Value indices) {
  auto type = cast<RankedTensorType>(source.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape[0] = cast<ShapedType>(indices.getType()).getDimSize(0);
  return GatherOp::create(b, type.clone(shape), source, indices, Value());
}

/// The partition whose row r is as long as row `indices[r]`.
static Value partitionOfPicked(DenseBuilder &b, Value lengths, Value indices,
                               Value total) {
  Value picked = lookUp(b, lengths, indices);
  if (!total)
    total = TotalOp::create(b, b.getIndexType(), picked, /*lengths=*/true);
  return PartitionOp::create(b, b.getType<PartitionType>(), total, picked,
                             /*lengths=*/true,
                             /*exact=*/true);
}

SmallVector<Value> jagged::buildDecomposition(DenseBuilder &b,
                                              IndexSelectOp op) {
  Value lengths = LengthsOp::create(
      b, RankedTensorType::get({ShapedType::kDynamic}, b.getI64Type()),
      op.getRows());
  Value picked = partitionOfPicked(b, lengths, op.getIndices(), op.getTotal());
  return {TakeRowsOp::create(b, op.getResult().getType(), op.getValues(),
                             op.getRows(), op.getIndices(), picked),
          picked};
}

/// The number of values of each key, from lengths of shape `[keys, stride]`.
static Value sumLengthsOfKeys(DenseBuilder &b, Value lengths) {
  Value zero = b.constant(b.getI64Type(), 0);
  // Refusing absurd lengths as well as negative ones keeps the sum from
  // wrapping.
  Value limit = b.constant(b.getI64Type(), int64_t{1} << 36);
  return b.reduce(
      lengths, 1, b.filled(b.size(lengths, 0), zero),
      [&](DenseBuilder &b, ValueRange x) {
        RequireOp::create(
            b, b.inRange(x[0], limit),
            "lengths[{}, {}] (key, sample) is {}, which is not a valid length",
            ValueRange{linalg::IndexOp::create(b, 0),
                       linalg::IndexOp::create(b, 1), x[0]});
        return b.add(x[0], x[1]);
      });
}

SmallVector<Value> jagged::buildDecomposition(DenseBuilder &b, PermuteOp op) {
  Value lengths = op.getLengths(), keys = op.getKeys(), stride = op.getStride();
  if (stride) {
    // A stride of 0 hides the number of keys, so none can be looked up.
    Value numKeys = b.div(b.size(lengths, 0), b.max(stride, 1));
    Value numPicked = b.mul(b.size(keys, 0), b.min(stride, 1));
    keys = b.slice(keys, b.getIndexAttr(0), numPicked);
    auto flatType = cast<RankedTensorType>(lengths.getType());
    lengths = tensor::ExpandShapeOp::create(
        b, flatType.clone({ShapedType::kDynamic, ShapedType::kDynamic}),
        b.castTo(lengths, flatType.clone({ShapedType::kDynamic})),
        ArrayRef<ReassociationIndices>{{0, 1}},
        ArrayRef<OpFoldResult>{numKeys, stride});
  }
  Value resultLengths = lookUp(b, lengths, keys);
  if (stride)
    resultLengths = b.mergeLeadingAxes(resultLengths, 2);
  SmallVector<Value> results = {
      b.castTo(resultLengths, op.getResultLengths().getType())};

  Value totals = sumLengthsOfKeys(b, lengths);
  Value byKey =
      PartitionOp::create(b, b.getType<PartitionType>(),
                          b.index(b.size(op.getValues().front(), 0)), totals,
                          /*lengths=*/true, /*exact=*/false);
  Value picked = partitionOfPicked(b, totals, keys, op.getTotal());
  for (auto [values, result] :
       llvm::zip_equal(op.getValues(), op.getResultValues()))
    results.push_back(
        TakeRowsOp::create(b, result.getType(), values, byKey, keys, picked));
  return results;
}
