// The innermost loop of a matrix product, with its sums in registers.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOCPU_TILEPRODUCT_H
#define JAGGED_LIB_CONVERSION_LINALGTOCPU_TILEPRODUCT_H

#include "Schedules.h"

namespace mlir::jagged::cpu {

/// A tile of sums is `kNumRows` vectors of `width` lanes.
class TileProduct {
public:
  static constexpr int64_t kNumRows = 6;

  TileProduct(Type element, Target target)
      // Three quarters of the registers hold sums.
      : TileProduct(element,
                    target.getLanes(element) * target.getNumRegisters() / 8) {}
  TileProduct(Type element, int64_t width)
      : width(width), type(VectorType::get(width, element)) {}

  Values createZeros(CodeBuilder &b, int64_t numRows = kNumRows) const {
    return Values(numRows, b.constant(type, 0));
  }

  /// Adds `left(i, k) * right(k)` to row i of `tile`, for each k below `depth`.
  /// `left` gives a scalar, and `right` a vector of `width` lanes.
  Values accumulate(CodeBuilder &b, ValueRange tile, Value depth,
                    function_ref<Value(int64_t i, Value k)> left,
                    function_ref<Value(Value k)> right) const;

  const int64_t width;
  const VectorType type;
};

} // namespace mlir::jagged::cpu

#endif // JAGGED_LIB_CONVERSION_LINALGTOCPU_TILEPRODUCT_H
