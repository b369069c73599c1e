// Lookups that the score code of attention makes for each pair of tokens, such
// as a bias by distance.
//
// Each is a branch around a load, which fails if the index is out of range.
// Unrolled for a thread's pairs, the loads would wait for each other. So a bad
// index reads entry 0 instead and is only noted, and a loop after the tile
// finds it again to record the fault.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_PAIRLOOKUPS_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_PAIRLOOKUPS_H

#include "JaggedDialect/Conversion/KernelCodegen/AttentionGrid.h"

namespace mlir::jagged::cuda {

class PairLookups {
public:
  /// Moves the loads out of their branches, unless the score code has branches
  /// of another kind. For a kernel that `relaxScoreCode` has rewritten.
  static void deferChecks(const Attention &attention);

  /// Finds the checks that were deferred.
  explicit PairLookups(const Attention &attention);

  /// Emits the body without its checks. Returns whether they would pass, or
  /// null if it has none.
  Value emitUnchecked(CodeBuilder &b, StageEmitter &emitter) const;
  /// Runs the checks alone.
  void check(CodeBuilder &b, const AttentionTask &task, Value held,
             TokenRange streamed) const;
  /// An empty table has no entry 0. With one, this records the fault and
  /// returns none of the task's streamed tokens, and otherwise all.
  TokenRange getSafeTokens(CodeBuilder &b, const AttentionTask &task) const;

private:
  struct Lookup {
    const Stage *stage;
    scf::IfOp check;
  };

  const Attention &attention;
  SmallVector<Lookup> lookups;
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_PAIRLOOKUPS_H
