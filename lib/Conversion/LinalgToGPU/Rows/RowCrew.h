// The threads that share the tokens of a row, and what each does with its own.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ROWCREW_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ROWCREW_H

#include "RowPlan.h"

namespace mlir::jagged::cuda {

/// A block of one launch.
struct RowBlock {
  /// `firstStage` is the first that the launch runs on tokens.
  RowBlock(RowPlan &plan, Launch &launch, unsigned firstStage);

  const RowPlan &plan;
  Launch &launch;
  unsigned firstStage;
  /// Its number among the blocks of its group, and the group's first vector.
  Value number, firstColumn;
  /// Where warps meet. Accumulators of one type take turns in one buffer.
  DenseMap<Type, Value> lines;
};

class RowCrew {
public:
  /// An aligned run of lanes, which takes a short row.
  static RowCrew inWarp(const RowBlock &block, PowerOfTwo size);
  /// The whole block, on one of several parts of its columns.
  static RowCrew inBlock(const RowBlock &block, PowerOfTwo numParts,
                         Value part);

  /// The crew's total of the accumulator that follows those in `totals`.
  Value accumulate(const RowCode &row, ValueRange totals, TokenRange tokens);

  void writeResult(const RowCode &row, ValueRange totals, TokenRange tokens);

  /// Whether this thread stores the totals of its columns.
  Value isFirst();
  /// That of a vector of a stage's totals.
  llvm::Align getAlignment(const Stage &stage) const;

  /// Combines what `getTerm` gives for each number below `count`, over the
  /// crew.
  Value combineEach(const Stage &stage, Value count,
                    function_ref<Value(Value)> getTerm);

  /// A thread past the last column repeats it, and stores nothing.
  Value column;

private:
  RowCrew(const RowBlock &block, bool isBlock, PowerOfTwo numThreads,
          PowerOfTwo threadsPerTeam, Value firstColumn);

  /// Gets a few of this thread's tokens, whether each exists, and the values
  /// that the round before returned.
  using Round = function_ref<Values(const RowCode &, ValueRange tokens,
                                    ValueRange exists, ValueRange carried)>;
  Values forEachRound(const RowCode &row, unsigned number, TokenRange tokens,
                      ValueRange initial, Round body);
  Values forEachStagedToken(const RowCode &row, unsigned number,
                            TokenRange tokens, ValueRange initial, Round body);
  /// Gives every thread its columns' total over the crew, in one fixed order.
  Value combine(const Stage &stage, Value partial);
  StageEmitter emitAt(const RowCode &row, ValueRange totals, Value token);

  CodeBuilder &b;
  const RowPlan &plan;
  const RowBlock &block;
  bool isBlock;
  Value hasColumn;
  /// These and all counts of a crew's tokens have 32 bits. The teams take the
  /// tokens in turn.
  PowerOfTwo size, teamSize, numTeams;
  Value team, member;
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ROWCREW_H
