// Tells the uses that read a tensor from those that only need its shape.

#ifndef JAGGED_LIB_TRANSFORMS_FUSION_USES_H
#define JAGGED_LIB_TRANSFORMS_FUSION_USES_H

#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"

namespace mlir::jagged::fusion {

/// As `readsElements`, but an input of a `map_rows` is read only if its row is.
bool isRead(OpOperand &use);
SmallVector<OpOperand *> getReads(Value tensor);

/// If `use` is an input of a `map_rows`, its row in the body. Otherwise null.
BlockArgument getRowOf(OpOperand &use);
MapRowsOp getMapOf(BlockArgument row);
RowInput getInputOf(BlockArgument row);

/// Makes the uses of `tensor` that don't read it take its sizes from `getSize`,
/// which builds with `b`.
void replaceSizeUses(DenseBuilder &b, Value tensor,
                     function_ref<OpFoldResult(int64_t axis)> getSize);
/// The same, with sizes that come from the operands of the defining op.
void replaceSizeUses(OpResult tensor);

/// Whether the data can make `op`, or an op inside it, fail the call.
bool canFail(Operation *op);

} // namespace mlir::jagged::fusion

#endif // JAGGED_LIB_TRANSFORMS_FUSION_USES_H
