// What code for each level of processor may use.

#ifndef JAGGED_LIB_COMPILER_CPUFEATURES_H
#define JAGGED_LIB_COMPILER_CPUFEATURES_H

#include "JaggedDialect/Compiler/CpuLevel.h"

namespace mlir::jagged {

/// As the `cpu_features` of `jagged_entry_t`.
std::string getFeatures(CpuLevel level);

unsigned getVectorBits(CpuLevel level);

} // namespace mlir::jagged

#endif // JAGGED_LIB_COMPILER_CPUFEATURES_H
