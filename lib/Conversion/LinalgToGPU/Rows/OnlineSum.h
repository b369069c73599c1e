// A sum of exponentials that need not wait for the maximum of its whole row.
//
// In `sum(exp(x - max(x)))`, each piece of a row can subtract its own maximum.
// Its sum is then scaled by `exp(own maximum - the row's)` when it is merged.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ONLINESUM_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ONLINESUM_H

#include "JaggedDialect/Conversion/KernelCodegen/Kernel.h"

namespace mlir::jagged::cuda {

struct OnlineSum {
  static std::optional<OnlineSum> match(const Kernel &kernel,
                                        const Stage &stage);

  /// What a piece subtracts in place of its maximum, which may be `-inf`.
  static Value makeFinite(CodeBuilder &b, Value ownPeak);
  /// The lanes of `shift`, for those of a maximum.
  Value computeShift(CodeBuilder &b, const RowCode &row, Value maximum) const;
  /// Makes a piece's sum a part of the row's.
  Value rescale(CodeBuilder &b, const RowCode &row, Value ownSum, Value ownPeak,
                Value rowPeak) const;

  const Stage *stage;
  /// The number of the stage that finds the maximum.
  unsigned peak;
  /// What the stage subtracts: that maximum, perhaps with a floor.
  Value shift;
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ONLINESUM_H
