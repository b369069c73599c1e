// The limits of docs/limits.md on a program. They keep every pass's recursion
// and time bounded, and are far above what models need.

#ifndef JAGGED_TRANSFORMS_UTILS_LIMITS_H
#define JAGGED_TRANSFORMS_UTILS_LIMITS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::jagged {

/// Reports the first limit that `functions`, or those that they call, are past.
LogicalResult verifyLimits(ArrayRef<func::FuncOp> functions,
                           const SymbolTable &symbols);

} // namespace mlir::jagged

#endif // JAGGED_TRANSFORMS_UTILS_LIMITS_H
