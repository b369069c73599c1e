// What the score code of attention loads for one token, and what it computes
// from that alone: a saved maximum, the inverse of a saved sum, a time stamp.
//
// Those of the held tokens are computed once, and stay in registers. Those of a
// streamed tile are computed ahead by a thread each, and go through shared
// memory.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SCORESCALARS_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SCORESCALARS_H

#include "JaggedDialect/Conversion/KernelCodegen/AttentionGrid.h"
#include "Launch.h"

namespace mlir::jagged::cuda {

class ScoreScalars {
public:
  /// None: the score code stays whole.
  ScoreScalars() = default;
  /// For a kernel that `relaxScoreCode` has rewritten.
  explicit ScoreScalars(const Attention &attention);

  SmallVector<Type> getHeldTypes() const;
  Values computeHeld(CodeBuilder &b, const AttentionTask &task,
                     Value token) const;

  int64_t getBytesPerStreamedToken() const;
  void allocate(Launch &launch, int64_t numTokens);
  /// Past the end of `tile`, the token before that end stands in.
  Values computeStreamed(CodeBuilder &b, const AttentionTask &task,
                         TokenRange tile, Value column) const;
  void storeStreamed(CodeBuilder &b, ValueRange scalars, Value position) const;

  /// Has `emitter` take `ofHeld`, and what was stored at `position`.
  void define(CodeBuilder &b, StageEmitter &emitter, ValueRange ofHeld,
              Value position) const;

  /// Whether the rest of the code still loads or branches, so that it may only
  /// run for tokens that exist.
  bool restNeedsTokens = true;

private:
  struct Scalar {
    const Stage *stage;
    /// The first is in `stage`.
    Values copies;
  };
  class Finder;

  const Attention *attention = nullptr;
  SmallVector<Scalar, 0> held, streamed;
  Values buffers;
};

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SCORESCALARS_H
