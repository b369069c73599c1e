// Emits the body of a stage for a few consecutive points of one loop.
//
// Schedules own the loops and call this for the work inside. Upstream's
// vectorizer cannot: bodies here branch around their loads, and a branch that
// is the same for all lanes has to stay one, or every access would be masked.

#ifndef JAGGED_CONVERSION_KERNELCODEGEN_STAGEEMITTER_H
#define JAGGED_CONVERSION_KERNELCODEGEN_STAGEEMITTER_H

#include "JaggedDialect/Conversion/KernelCodegen/LaneAnalysis.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::jagged {

/// `width` points of a stage, from `loops` on along `laneLoop`, all in bounds.
struct Points {
  /// Code that depends on a null index is left out.
  Values loops;
  unsigned laneLoop = 0;
  int64_t width = 1;
};

/// Gives the current points' value of the accumulator of an earlier stage.
using AccumulatorReader = std::function<Value(unsigned stage)>;

/// Threads that compute the same token scalars, and so can share their loops.
struct Team {
  int64_t size = 1;
  Value member;
  /// Combines a partial result over the team.
  std::function<Value(const Combiner &, Value)> combine;
};

class StageEmitter {
public:
  StageEmitter(CodeBuilder &b, const RowCode &row, const Stage &stage,
               Points points, AccumulatorReader readAccumulator = nullptr);

  /// The values of `getTokenScalars` at `token`.
  static Values computeTokenScalars(CodeBuilder &b, const RowCode &row,
                                    const Stage &stage, Value token,
                                    const Team &team = {});
  /// Uses them in place of the code that computes them.
  StageEmitter &withTokenScalars(ValueRange scalars);

  /// Only the lanes in `inBounds` are in bounds: at least one, or all if null.
  StageEmitter &withMask(Value inBounds) {
    mask = inBounds;
    return *this;
  }
  /// Takes a condition at the top level of the body to be a constant.
  void assume(Value condition, bool holds);
  /// Takes any value at the top level to be `known`.
  void define(Value value, Value known) { values[value] = known; }
  /// An emitter that has an index for `loop` too, and reuses this one's code.
  StageEmitter at(unsigned loop, Value index) const;
  const Stage &getStage() const { return stage; }

  /// Emits all of the body that its indices allow, and that it has not yet.
  void emitBody();
  /// After that, a value's counterpart, or null if it was left out.
  Value find(Value value) const;
  /// A value that has been emitted, as `compute` returns it.
  Value getLanes(Value value);

  /// Emits the body and returns one of its values, as a scalar if the width is
  /// 1 and else as a vector.
  Value compute(Value value);
  Value getResult() { return compute(stage.getValue()); }
  /// Stores the result in the stage's output.
  void store() { prepareStore().emit(b); }

  /// Stores adjacent elements of the output, from that of the first point on.
  void storeRun(Value elements);

  /// Asks the second-level cache for what the body reads at the first point, as
  /// far as no address depends on a load. The point need not be in bounds. If
  /// it is, integers outside branches are loaded, to follow a lookup.
  void prefetchInputs(bool isInBounds = false);
  void prefetchOutput();

  /// A result and its address, so that other loads can go in front of the
  /// store.
  struct PendingStore {
    void emit(CodeBuilder &b) const;

    Value value, buffer, position;
    llvm::MaybeAlign alignment;
    bool isNontemporal = false;
  };
  /// With `condition`, the body runs only if that holds.
  PendingStore prepareStore(Value condition = {});

  /// An element's position in a buffer of one axis.
  struct Address {
    Value buffer, position;
    LaneKind kind;
  };
  /// Where the points are in an operand of the stage.
  Address locate(OpOperand &operand);

private:
  /// A scalar (for consecutive lanes, the first's) or a vector.
  struct Index {
    Value value;
    LaneKind kind;
  };

  Value lookup(Value value) const;
  Value spread(Value value, LaneKind kind);
  Values lookupAs(ValueRange sources, ValueRange targets);
  SmallVector<Index> getIndices(OpOperand &operand);
  Address getAddress(Value memref, ArrayRef<Index> indices);
  llvm::MaybeAlign getAlignment(const Address &address);
  Value getMask();
  Value load(Value memref, ArrayRef<Index> indices);
  Value loadStrided(Value memref, ArrayRef<Index> indices);
  void prefetch(Value memref, ArrayRef<Index> indices, bool isWrite = false);
  void prefetchInputs(Block &block, bool isInBounds);

  void emitBlock(Block &block);
  void emitOp(Operation *op);
  void emitBranch(scf::IfOp op);
  Value holdsInAllLanes(Value condition);
  Values emitMaskedBranch(scf::IfOp op);
  Values emitMaskedBlock(Block *block, Value taken, scf::IfOp op);
  void emitLoop(scf::ForOp op);
  Value emitVectorLoop(scf::ForOp op, const Combiner &combiner, int64_t lane);
  Value emitTerms(scf::ForOp op, const Combiner &combiner, int64_t width,
                  Value first, Value last);
  void emitFail(rt::FailOp op);

  CodeBuilder &b;
  const RowCode &row;
  const Stage &stage;
  Points points;
  AccumulatorReader readAccumulator;
  Team team;
  LaneAnalysis lanes;
  DenseMap<Value, Value> values;
  DenseSet<Value> missing;
  /// The lanes that reach this code: null for all, and never none.
  Value mask;
};

} // namespace mlir::jagged

#endif // JAGGED_CONVERSION_KERNELCODEGEN_STAGEEMITTER_H
