// The inputs that `row_softmax` keeps in shared memory between its stages.
//
// Those are the buffers that stages read only at their own token and column. A
// thread has `depth` *slots* for each, of one vector, and alone reads them
// back, so no barrier guards them. It fills them by `cp.async`, all in flight
// at once, whatever branches surround the reads in the stages.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_STAGEDINPUTS_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_STAGEDINPUTS_H

#include "Launch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::jagged::cuda {

class StagedInputs {
public:
  StagedInputs(CodeBuilder &b, const Kernel &kernel,
               const ColumnVectors &columns, const Target &target);

  bool areReadBy(unsigned stage) const;
  void allocate(Launch &launch);
  /// Runs a body for each slot whose token is before `end`, with its points.
  using SlotLoop = function_ref<void(
      Value end, function_ref<void(Value slot, const Points &)> body)>;
  /// Fills the slots of what `stage` reads. If `isKept`, they still hold what
  /// the stages from `firstStage` on have read.
  void fill(const RowCode &row, unsigned stage, unsigned firstStage,
            Value isKept, SlotLoop forEachSlot) const;
  /// The code of the row, with all these inputs read from one slot.
  RowCode redirect(const RowCode &row, Value slot) const;

  /// 0 if no input is kept.
  int64_t depth = 0;

private:
  /// For each loop, the stride that it has in a view; null for a size of 1.
  using Strides = SmallVector<OpFoldResult>;
  struct Input {
    Value buffer;
    OpFoldResult offset;
    Strides strides;
    /// The elements that one aligned copy can take.
    int64_t run;
    SmallVector<memref::ReinterpretCastOp> views = {};
    /// The number of tokens in each view that reads it.
    SmallVector<OpFoldResult> lengths = {};
    SmallVector<unsigned> readers = {};
    Value slots = {};
  };

  void add(memref::ReinterpretCastOp view);
  void copy(const RowCode &row, const Input &input, const Points &points,
            Value slot) const;
  Value locate(Value slot) const;

  CodeBuilder &b;
  const Kernel &kernel;
  const ColumnVectors &columns;
  SmallVector<Input, 2> inputs;
  Value thread;
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_STAGEDINPUTS_H
