// The CPU's loop skeletons. Each emits host code and `scf.forall` loops.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOCPU_SCHEDULES_H
#define JAGGED_LIB_CONVERSION_LINALGTOCPU_SCHEDULES_H

#include "JaggedDialect/Conversion/KernelCodegen/Kernel.h"

namespace mlir::jagged::cpu {

struct Target {
  /// The number of `element` in a vector register.
  int64_t getLanes(Type element) const {
    return vectorBits / element.getIntOrFloatBitWidth();
  }
  /// The lanes of the vectors that end a loop. With more than 8, too many sizes
  /// would not fill one.
  int64_t getNarrowLanes() const {
    return std::min<int64_t>(vectorBits / 32, 8);
  }
  int64_t getNumRegisters() const { return vectorBits == 512 ? 32 : 16; }

  int64_t vectorBits;
};

/// Also for `scan`: a core adds faster than memory delivers.
void lowerGeneral(CodeBuilder &b, const Kernel &kernel);
void lowerTokenParallel(CodeBuilder &b, const Kernel &kernel, Target target);
/// For `row_reduction` and `row_softmax`.
void lowerRowReduction(CodeBuilder &b, const Kernel &kernel, Target target);
/// For `ragged_m` and `ragged_k`.
void lowerProduct(CodeBuilder &b, const Kernel &kernel, Target target);
void lowerAttention(CodeBuilder &b, const Kernel &kernel, Target target);

} // namespace mlir::jagged::cpu

#endif // JAGGED_LIB_CONVERSION_LINALGTOCPU_SCHEDULES_H
