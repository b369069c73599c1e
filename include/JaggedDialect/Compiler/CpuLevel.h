// The processors that code can be compiled for ahead of time.

#ifndef JAGGED_COMPILER_CPULEVEL_H
#define JAGGED_COMPILER_CPULEVEL_H

#include "llvm/ADT/StringRef.h"

namespace mlir::jagged {

/// The levels of the x86-64 psABI. Each includes those before it.
enum class CpuLevel { V1, V2, V3, V4 };

/// Such as "x86-64-v3".
llvm::StringRef stringifyCpuLevel(CpuLevel level);

/// The highest level that this machine has.
CpuLevel getHostCpuLevel();

} // namespace mlir::jagged

#endif // JAGGED_COMPILER_CPULEVEL_H
