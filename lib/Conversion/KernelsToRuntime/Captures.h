// What the CPU and the GPU share in turning a kernel into a function.

#ifndef JAGGED_LIB_CONVERSION_KERNELSTORUNTIME_CAPTURES_H
#define JAGGED_LIB_CONVERSION_KERNELSTORUNTIME_CAPTURES_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::jagged {

/// Enough for the widest vector access of any target.
constexpr int64_t kernelBufferAlignment = 64;

/// Rewrites the kernel to use only scalars and rank-0 memrefs from outside.
/// Each memref is the start of a different buffer and lowers to one pointer;
/// constants and views are recomputed inside.
void simplifyCaptures(Operation *kernel);

/// Moves stack allocations to the start of the function, where LLVM can keep
/// them in registers. Any other allocation is an error.
LogicalResult hoistAllocations(FunctionOpInterface kernel);

/// The whole buffers from outside the kernel that it may write.
SetVector<Value> getWrittenBuffers(Operation *kernel);

/// Marks buffer parameters `noalias` and `readonly` where that holds.
/// `synchronizes` says that threads may see each other's writes, which LLVM
/// would move across a barrier if their buffer were `noalias`.
void annotateBuffers(FunctionOpInterface kernel, bool synchronizes);

} // namespace mlir::jagged

#endif // JAGGED_LIB_CONVERSION_KERNELSTORUNTIME_CAPTURES_H
