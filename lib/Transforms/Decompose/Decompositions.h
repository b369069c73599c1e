// One decomposition for each named op. Each returns the op's new results.

#ifndef JAGGED_LIB_TRANSFORMS_DECOMPOSE_DECOMPOSITIONS_H
#define JAGGED_LIB_TRANSFORMS_DECOMPOSE_DECOMPOSITIONS_H

#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::jagged {

Value buildDecomposition(DenseBuilder &b, ToPaddedOp op);
Value buildDecomposition(DenseBuilder &b, FromPaddedOp op);
Value buildDecomposition(DenseBuilder &b, ReduceOp op);
Value buildDecomposition(DenseBuilder &b, BroadcastOp op);
Value buildDecomposition(DenseBuilder &b, SoftmaxOp op);
Value buildDecomposition(DenseBuilder &b, DenseBmmOp op);
Value buildDecomposition(DenseBuilder &b, JaggedBmmOp op);
SmallVector<Value> buildDecomposition(DenseBuilder &b, IndexSelectOp op);
SmallVector<Value> buildDecomposition(DenseBuilder &b, PermuteOp op);

Value buildDecomposition(DenseBuilder &b, ArgmaxOp op);
Value buildDecomposition(DenseBuilder &b, CompactOp op);
Value buildDecomposition(DenseBuilder &b, LogSumExpOp op);
SmallVector<Value> buildDecomposition(DenseBuilder &b, TopKOp op);
Value buildDecomposition(DenseBuilder &b, linalg::SoftmaxOp op);

/// Combines the entries along `axis` with the scalar `start`, in its type.
Value reduceAlong(DenseBuilder &b, Value tensor, int64_t axis,
                  arith::AtomicRMWKind kind, Value start);

} // namespace mlir::jagged

#endif // JAGGED_LIB_TRANSFORMS_DECOMPOSE_DECOMPOSITIONS_H
