#ifndef JAGGED_TRANSFORMS_UTILS_LOGISTIC_H
#define JAGGED_TRANSFORMS_UTILS_LOGISTIC_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::jagged {

/// Returns `x` if `op` is its logistic function, and otherwise null. `math` has
/// no op for that, so it is written in the form that never overflows:
///
///   e = exp(x >= 0 ? -x : x)
///   (x >= 0 ? 1 : e) / (1 + e)
Value matchLogistic(arith::DivFOp op);

} // namespace mlir::jagged

#endif // JAGGED_TRANSFORMS_UTILS_LOGISTIC_H
