// Keeps the elementwise code after a matrix product in that product's kernel.
//
// In `gelu(x @ w1) @ w2`, gelu reads the first product twice, and so would have
// it stored. And as one op reads gelu's result, that would be computed again
// for every tile of the second product, which could not fetch it by TMA.

#ifndef JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_EPILOGUES_H
#define JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_EPILOGUES_H

#include "JaggedDialect/Transforms/Utils/SizeLabels.h"

namespace mlir::jagged {

/// Marks a tensor whose readers all end up in one kernel, at one point.
inline constexpr StringLiteral kInEpilogueAttr = "jagged.in_epilogue";

/// If `op` is a product, gives it and the inside of its epilogue that mark, and
/// the epilogue's end `kStoredAttr` if it is a factor of another product.
void markEpilogue(Operation *op, SizeLabels &labels);

} // namespace mlir::jagged

#endif // JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_EPILOGUES_H
