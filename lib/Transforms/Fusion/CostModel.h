// Whether a tensor is better stored, or computed again wherever it is read.
//
// The lowering makes a kernel for each result of a `map_rows`, with one pass
// over the row for each reduction and one for the result. A value of the body
// is computed anew in every pass that needs it, and at every point of a
// broadcast. So merging saves a store and some loads, and may repeat work.

#ifndef JAGGED_LIB_TRANSFORMS_FUSION_COSTMODEL_H
#define JAGGED_LIB_TRANSFORMS_FUSION_COSTMODEL_H

#include "mlir/IR/Value.h"

namespace mlir::jagged::fusion {

/// Whether to compute `tensor` in the bodies that read it as `rows`.
bool isWorthInlining(OpResult tensor, ArrayRef<BlockArgument> rows);

/// Whether to store the result of a dense op that only `row` reads, which the
/// lowering would otherwise compute in each pass.
bool isWorthStoring(OpResult tensor, BlockArgument row);

/// Whether a matrix product reads `row`, perhaps through elementwise code.
bool feedsProduct(BlockArgument row);

/// Whether `tensor` comes from a matrix product that is not stored on the way.
bool hasProduct(Value tensor);

} // namespace mlir::jagged::fusion

#endif // JAGGED_LIB_TRANSFORMS_FUSION_COSTMODEL_H
