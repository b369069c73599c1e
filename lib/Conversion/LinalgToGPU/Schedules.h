// The GPU's loop skeletons. Each emits host code and `gpu.launch` ops.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_SCHEDULES_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_SCHEDULES_H

#include "TileTable.h"

namespace mlir::jagged::cuda {

/// What the kernels of a program have in common.
struct Target {
  /// Whether the chip has `cp.async` and `mma.sync` for `bf16`.
  bool hasMma;
  /// Whether it has TMA and `wgmma`.
  bool hasWgmma;
  bool allowTf32;
  TileTables tables = {};
};

/// A thread for each row.
void lowerGeneral(CodeBuilder &b, const Kernel &kernel);
void lowerTokenParallel(CodeBuilder &b, const Kernel &kernel);
/// For `row_reduction` and `row_softmax`.
void lowerRowReduction(CodeBuilder &b, const Kernel &kernel,
                       const Target &target);
void lowerScan(CodeBuilder &b, const Kernel &kernel);
/// For `ragged_m` and `ragged_k`.
void lowerProduct(CodeBuilder &b, const Kernel &kernel, Target &target);
void lowerAttention(CodeBuilder &b, const Kernel &kernel, Target &target);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_SCHEDULES_H
