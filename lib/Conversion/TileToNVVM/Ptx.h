// All the inline PTX of the compiler.
//
// These instructions order accesses to memory or registers that their operands
// do not name, which NVVM's ops leave unsaid, or have forms that NVVM lacks.
// Each text is one instruction, and the simulator reads that same text.

#ifndef JAGGED_LIB_CONVERSION_TILETONVVM_PTX_H
#define JAGGED_LIB_CONVERSION_TILETONVVM_PTX_H

#include "JaggedDialect/Transforms/Utils/CodeBuilder.h"

namespace mlir::jagged::tile::ptx {

/// A copy that LLVM leaves where it is.
Value pin(CodeBuilder &b, Value word);

void initBarrier(CodeBuilder &b, Value barrier, int64_t arrivals);
void arrive(CodeBuilder &b, Value barrier, int64_t bytes);
/// Whether the barrier's phase has another parity, after a limited wait.
Value tryWait(CodeBuilder &b, Value barrier, Value parity);

/// Starts to copy the box at four `coordinates` of `map`.
void loadBox(CodeBuilder &b, Value panel, Value map, ValueRange coordinates,
             Value barrier);

/// Opens a group of `wgmma`. It returns `registers`, so that LLVM cannot move
/// what computes them below it.
Values fenceProducts(CodeBuilder &b, ValueRange registers);

/// One slice of 16 of a `wgmma` operand.
struct Slice {
  /// A descriptor, or for the left operand four registers.
  Values words;
  bool isKMajor;
};
/// Without `sums`, the product starts from zeros.
Values startProduct(CodeBuilder &b, Type element, const Slice &lhs,
                    const Slice &rhs, size_t numSums, ValueRange sums);
void commitProducts(CodeBuilder &b);

/// Returns `sums`, so that LLVM cannot move their uses above it.
Values awaitProducts(CodeBuilder &b, int64_t pending, ValueRange sums);

} // namespace mlir::jagged::tile::ptx

#endif // JAGGED_LIB_CONVERSION_TILETONVVM_PTX_H
