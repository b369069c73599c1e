// Divides an `attention` kernel into tasks, without a table.
//
// A task takes one tile of a row's held tokens, at one point of the batch
// loops. Row b starts at tile `b + begin / tile`, which leaves each row enough.
// A row of one such tile and many streamed tokens is *split* instead: each of
// its pieces (Pieces.h) is a task, and a later launch merges their sums.
//
// Each task of a scatter adds to a copy of the table. If that is summed over
// the rows, there are only as many tasks as copies are affordable, and the
// tiles are dealt to them in turn.

#ifndef JAGGED_CONVERSION_KERNELCODEGEN_ATTENTIONGRID_H
#define JAGGED_CONVERSION_KERNELCODEGEN_ATTENTIONGRID_H

#include "JaggedDialect/Conversion/KernelCodegen/Attention.h"
#include "JaggedDialect/Conversion/KernelCodegen/Pieces.h"

namespace mlir::jagged {

struct AttentionTask {
  const RowCode &row;
  Values batch;
  /// Never empty, and maybe empty.
  TokenRange held, streamed;
  /// Null if no row is ever split.
  Value isSplit;
  /// The task's own number. Those of split rows come first.
  Value number;
};

class AttentionGrid {
public:
  /// The last row for which `holds`, which is taken to be true of row 0.
  using RowFinder = function_ref<Value(function_ref<Value(Value)> holds)>;

  AttentionGrid(CodeBuilder &host, const Attention &attention, int64_t tile);
  AttentionGrid(const AttentionGrid &) = delete;
  AttentionGrid &operator=(const AttentionGrid &) = delete;

  bool canSplit() const { return cutter.has_value(); }
  /// Null unless `canSplit`.
  Value isSplit(CodeBuilder &b, Value row) const;
  /// Runs `body` for each tile of the task of that number.
  void withTask(CodeBuilder &b, Value number, RowFinder findRow,
                function_ref<void(const AttentionTask &)> body) const;
  /// Runs `body` if that is the first task of a split row, with the end of the
  /// numbers of that row's tasks at its point, which are `batchSize` apart.
  void
  withSplitRow(CodeBuilder &b, Value number, RowFinder findRow,
               function_ref<void(const AttentionTask &, Value)> body) const;

  /// Room for the partial sums of each task of a scatter.
  Value allocateTables(CodeBuilder &host, const Attention::Sum &scatter) const;
  Value countMergeTasks(CodeBuilder &host, const Attention::Sum &scatter) const;
  /// Stores entries `first`, `first + step`, ... of the part of the scatter's
  /// result that `number` counts.
  void mergeTables(CodeBuilder &b, const Attention::Sum &scatter, Value tables,
                   Value number, Operand first, Operand step) const;
  /// The kernel, with the rows whose slack it zeroes.
  const Kernel &getKernelWithSlack() const {
    return kernel.offsets ? kernel : streamed;
  }

  Value batchSize, numSplitTasks;
  /// At least 1.
  Value numTasks;

private:
  bool dealsTiles() const;
  void withTile(CodeBuilder &b, Value number, Value task, RowFinder findRow,
                function_ref<void(const AttentionTask &)> body) const;
  Value getFirstTile(CodeBuilder &b, Value row) const;
  Value findRowOfSlot(CodeBuilder &b, Value slot, RowFinder findRow) const;

  const Attention &attention;
  const Kernel &kernel;
  const int64_t tile;
  /// The kernel, with the streamed tokens as its own.
  Kernel streamed;
  std::optional<RowCutter> cutter;
  Value numSlots, tilesPerRow, numTiles;
};

} // namespace mlir::jagged

#endif // JAGGED_CONVERSION_KERNELCODEGEN_ATTENTIONGRID_H
