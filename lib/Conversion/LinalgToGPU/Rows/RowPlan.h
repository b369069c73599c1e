// How the GPU divides a kernel that reduces along rows, decided on the host.
//
// A *team* is the threads that span a group of columns of one token, a vector
// each. The teams that share a row are its *crew*, which its length decides:
//
//   short    a part of a warp, sized for the batch's mean length, or the whole
//            warp if the row is far longer than that: no barrier
//   medium   a block
//   long     a block for each piece, and a later launch that merges them
//
// `row_softmax` keeps its inputs in shared memory, and so reads them once. A
// block halves its teams, down to 32 bytes, until the row fits, and takes the
// *parts* of its columns in turn. A long row is read again by each launch.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ROWPLAN_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ROWPLAN_H

#include "OnlineSum.h"
#include "StagedInputs.h"

namespace mlir::jagged::cuda {

/// A number that may be known only at run time, but is cheap to divide by.
/// Operands and results have the type of `log`.
struct PowerOfTwo {
  static PowerOfTwo of(CodeBuilder &b, int64_t number);
  Value get(CodeBuilder &b) const { return times(b, 1); }
  Value times(CodeBuilder &b, int64_t factor) const;
  Value times(CodeBuilder &b, Value factor) const;
  Value quotient(CodeBuilder &b, Value dividend) const;
  Value remainder(CodeBuilder &b, Value dividend) const;
  PowerOfTwo over(CodeBuilder &b, PowerOfTwo divisor) const;

  Value log;
};

class RowPlan {
public:
  RowPlan(CodeBuilder &b, const Kernel &kernel, const Target &target);

  /// The tokens that a thread loads from memory at once.
  int64_t getRoundSize(unsigned stage) const;
  /// In how many parts a block can keep this many tokens on chip.
  PowerOfTwo countParts(Value numTokens) const;
  bool isPeakOfOnlineSum(unsigned stage) const;

  CodeBuilder &b;
  const Kernel &kernel;
  ArrayRef<Stage> accumulators;
  ColumnVectors columns;
  StagedInputs staged;
  /// Teams that share the loops of token scalars always have `maxTeamSize`.
  bool sharesTokenScalars;
  int64_t maxTeamSize;
  PowerOfTwo teamSize, teamsPerBlock, maxParts;
  Value numGroups;
  RowCutter cutter;

  /// The threads that each row has at first, and the most tokens that they
  /// take.
  PowerOfTwo crewSize;
  Value usualRow;
  /// The most tokens that a warp takes.
  Value shortRow;
  Value rowsPerBlock;

  /// The first launch runs this many stages on the pieces of long rows: those
  /// that need no total of the whole row. Each other stage has a launch.
  unsigned numEarlyStages = 0;
  DenseMap<unsigned, OnlineSum> onlineSums;

private:
  PowerOfTwo chooseTeamSize();
  PowerOfTwo chooseMaxParts();
  Value chooseWholeRow();
  void planShortRows();
  void findEarlyStages();
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ROWS_ROWPLAN_H
