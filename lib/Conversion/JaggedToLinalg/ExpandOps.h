#ifndef JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_EXPANDOPS_H
#define JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_EXPANDOPS_H

#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::jagged {

/// Rewrites the core ops that need no kernel of their own: the row movers,
/// `scatter_add`, `total`, `random`, `stop_gradient`, `summed` results and
/// elementwise ops on tensors. What remains is `map_rows`, `partition`, scans,
/// `sort`, scatters with two ragged axes or (for a CPU) narrow entries, and ops
/// whose elements can be computed one at a time.
void expandOps(func::FuncOp entry, bool isForCpu);

/// Checks the step of each `scf.for`, and makes the loop count by ones.
void normalizeLoopSteps(func::FuncOp entry);

/// Replaces `map`, if it has `summed` results, by one that has none but those
/// with `kSummedAttr`.
void expandSummedResults(MapRowsOp map);

/// A copy of `indices` that fails if one of them is outside `[0, count)`.
Value checkIndices(DenseBuilder &b, Value indices, Value count);

} // namespace mlir::jagged

#endif // JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_EXPANDOPS_H
