// The scalar code between the products of attention, made cheap.
//
// The tensor cores of a multiprocessor give eight scores of head size 128 in a
// cycle, which leaves about 16 instructions for each score. So all that depends
// on one token alone is taken out of that code, and the rest is approximate.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SCORECODE_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SCORECODE_H

#include "JaggedDialect/Conversion/KernelCodegen/Attention.h"

namespace mlir::jagged::cuda {

/// What the values in the stages of an `attention` kernel are computed from.
class Dependences {
public:
  enum Source : uint8_t {
    Held = 1,
    Streamed = 2,
    Column = 4,
    /// What an earlier stage gives, such as a score.
    Sums = 8,
    Memory = 16,
    Branch = 32,
  };

  /// Whether `value` depends on any of `sources`.
  bool has(Value value, unsigned sources) { return get(value) & sources; }
  /// Whether an op at the top level of a stage is a branch that loads for one
  /// token, such as `ids[i]` with its check.
  bool isTokenLookup(Operation &op);
  /// Whether it is any other branch that does not belong to a factor.
  bool isBranchOfScoreCode(Operation &op);

private:
  unsigned get(Value value);

  DenseMap<Value, unsigned> known;
};

/// The stages that have code for each pair of tokens.
SmallVector<const Stage *> getScoreStages(const Attention &attention);

/// Whether a pair takes much integer code, as it does for a random number. That
/// needs registers, and leaving the mask out of it gains little.
bool hasLongIndexCode(const Attention &attention);

/// Rewrites the stages of a kernel whose factors the tensor cores will round:
/// - every input is read by a `memref.load`;
/// - what comes from the scores stays in `f32`, and its divisions, `exp` and
///   `tanh` may be approximate, and a logistic function takes a short form;
/// - a factor that is scaled for each token, as the cotangent of a softmax is,
///   leaves that to the scores or the weights, and so can be copied as it is.
void relaxScoreCode(const Kernel &kernel);

/// Gives each op under `root` that may be approximate a single instruction.
void useApproximateInstructions(Operation *root);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SCORECODE_H
