// Picking the functions to compile, and checking that they can be.

#ifndef JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_ENTRIES_H
#define JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_ENTRIES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::jagged {

/// Whether `op` itself takes or gives a tensor or a partition.
bool touchesTensors(Operation *op);

/// Whether `op` gives a scalar from a tensor or a partition.
bool isQuery(Operation *op);

/// Whether `op` is an `scf.if` or `scf.for` that holds more than scalar code,
/// and is nested in nothing else. The host runs those.
bool isHostControlFlow(Operation *op);

/// Makes such an op give and carry tensors of rank 0 for its scalars other than
/// indices, so that the host need not wait for them.
void boxScalarResults(Operation *op);

/// Does the work of `--jagged-prepare-entries`.
LogicalResult prepareEntries(ModuleOp module, StringRef name);

/// Reports the first op or type in `entry` that the conversion does not handle.
/// Past this check, nothing fails.
LogicalResult verifyConvertible(func::FuncOp entry);

} // namespace mlir::jagged

#endif // JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_ENTRIES_H
