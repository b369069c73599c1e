// What multiplies the tiles of attention: the FMA units or the tensor cores.
//
// Either keeps matrices of 64 or 128 rows in the registers of a block. A
// `Sweep` does all that is not a product through `map`, so it knows neither
// layout.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_ATTENTIONUNITS_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_ATTENTIONUNITS_H

#include "JaggedDialect/Conversion/KernelCodegen/TileMask.h"
#include "PairLookups.h"
#include "ScoreScalars.h"

namespace mlir::jagged::cuda {

/// The shared memory that the scatters of a kernel take besides that of the
/// units.
inline constexpr int64_t kScatterBytes = 21 << 10;

/// A thread's part of a matrix.
struct Registers {
  Values values;
  int64_t columns = 0;
};

class AttentionUnits {
public:
  static constexpr int64_t kRows = 64;
  /// The columns that a sum over the held tokens gives at a time.
  static constexpr int64_t kChunk = 64;
  using Body = function_ref<Values(Value row, Value column, ValueRange)>;

  AttentionUnits(CodeBuilder &b, const Attention &attention)
      : lookups(attention), b(b), attention(attention) {}
  AttentionUnits(const AttentionUnits &) = delete;
  AttentionUnits &operator=(const AttentionUnits &) = delete;
  virtual ~AttentionUnits() = default;

  /// The columns of a sum that are in registers at a time.
  int64_t getWidth(const Attention::Sum &sum) const;
  /// The widest of the sums takes a pass for each `passWidth` of its columns.
  int64_t getWidest() const;
  int64_t countPasses() const {
    return llvm::divideCeilSigned(getWidest(), passWidth);
  }
  /// The number of partial sums that a split row saves for each held token.
  int64_t getPartialsPitch() const;
  /// Whether `tile` has all its tokens, and the mask hides none from `held`.
  Value isFull(const TileMask &mask, TokenRange held, TokenRange tile) const;

  virtual void enter(Launch &block) = 0;
  /// `columns` is 1 or a multiple of 16.
  virtual Registers splat(Value value, int64_t columns) = 0;
  /// Runs `body` for each element. An input of one column is repeated, and each
  /// of its elements is in several threads, of which one `isFirstInRow`.
  virtual SmallVector<Registers> map(ArrayRef<Registers> inputs,
                                     int64_t columns, TypeRange types,
                                     Body body) = 0;
  virtual Value isFirstInRow() = 0;
  virtual Registers reduce(const Registers &matrix, const Combiner &like) = 0;

  /// The steps of a pass over `streamed`, whose first tile that is.
  virtual void start(const AttentionTask &, TokenRange /*streamed*/) {}
  /// Makes `streamed` the current tile. The next may have no tokens.
  virtual void step(const AttentionTask &, Value /*number*/,
                    TokenRange /*streamed*/, TokenRange /*next*/) {}
  virtual void finish() {}

  virtual Registers multiplyScores(const Attention::Score &score) = 0;
  /// The weights of a sum, in the form in which they wait for its product.
  virtual Registers keep(const Registers &weights) { return weights; }
  /// Adds to the columns of a sum from `column` on.
  virtual Registers sumOverStreamed(const Attention::Sum &sum,
                                    const Registers &weights, Value column,
                                    const Registers &partial) = 0;
  /// Comes before the chunks of the `number`th sum over the held tokens.
  virtual void shareWeights(unsigned /*number*/, const Registers &) {}
  /// Has a row for each streamed token, and `kChunk` columns.
  virtual Registers sumOverHeld(unsigned /*number*/, const Attention::Sum &,
                                const Registers & /*weights*/,
                                Value /*column*/) {
    llvm_unreachable("these units take no kernel with such sums");
  }

  /// Whether `storeLines` is a better way to write a result than `map`.
  virtual bool storesLines(const Stage &) { return false; }
  /// Writes `result` to the output of `stage`.
  virtual void storeLines(const Stage &, const Registers & /*result*/,
                          TokenRange /*rows*/, TokenRange /*columns*/,
                          function_ref<StageEmitter(Value, Value, int64_t)>) {}

  int64_t numThreads = kThreads, tileTokens = kRows, passWidth = 0;
  ScoreScalars scalars;
  const PairLookups lookups;
  /// Whether the score code loads, branches or is long. It then has no second
  /// version without the mask, and gets more of the registers.
  bool hasHeavyCode = false;
  /// What the sweep's own `exp` may be.
  arith::FastMathFlags mathFlags = arith::FastMathFlags::none;

protected:
  /// Sets `passWidth` so that all sums together have at most so many columns.
  void fitSums(int64_t columns);

  CodeBuilder &b;
  const Attention &attention;
};

std::unique_ptr<AttentionUnits> createFmaUnits(CodeBuilder &b,
                                               const Attention &attention);
/// For factors of type `narrow`. Null if the tiles do not fit.
std::unique_ptr<AttentionUnits>
createTensorCoreUnits(CodeBuilder &b, const Attention &attention,
                      const Target &target, Type narrow);

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_ATTENTIONUNITS_H
