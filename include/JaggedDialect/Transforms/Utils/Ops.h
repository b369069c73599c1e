// Questions about ops that several passes ask.

#ifndef JAGGED_TRANSFORMS_UTILS_OPS_H
#define JAGGED_TRANSFORMS_UTILS_OPS_H

#include "mlir/IR/Operation.h"

namespace mlir::jagged {

/// Whether `root`, or an op inside it, `matches`.
bool anyNested(Operation *root, function_ref<bool(Operation *)> matches);

/// Whether a use of a tensor may read its elements, and not only its sizes.
bool readsElements(OpOperand &use);

/// Whether `tensor` is a constant, empty or filled: it reads no other tensor.
bool isFreeToRemake(Value tensor);

/// Whether the rows of `partition` are known to cover its whole extent.
bool hasNoSlack(Value partition);

/// Whether `op` gives an integer quotient or remainder.
bool isIntegerDivision(Operation *op);
bool isSignedDivision(Operation *op);

} // namespace mlir::jagged

#endif // JAGGED_TRANSFORMS_UTILS_OPS_H
