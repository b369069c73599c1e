// One pass of a block over the streamed tokens of an `attention` kernel.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SWEEP_H
#define JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SWEEP_H

#include "AttentionUnits.h"

namespace mlir::jagged::cuda {

/// Matrices by the stage that gives them.
using Matrices = llvm::MapVector<const Stage *, Registers>;

/// A task's work on the columns of its sums from `firstColumn` on.
class Sweep {
public:
  Sweep(CodeBuilder &b, const Attention &attention, AttentionUnits &units,
        Launch &launch, const AttentionTask &task, Value firstColumn);

  /// The whole pass, for a block that works as one.
  void stream(ValueRange tables);

  // The parts of a tile, for a schedule with a loop of its own.
  Matrices multiplyScores();
  /// Updates the peak and the totals, and returns the weights and then the
  /// scatters' entries, which are -1 for none. The tile's token scalars are in
  /// `slot`. Without `isFull`, the mask always runs.
  SmallVector<Registers> weigh(const TileMask &mask, Value isFull,
                               TokenRange tile, Value slot,
                               const Matrices &scores);
  /// Brings the sums to the peak of the last weights.
  void rescaleSums();
  void addToSums(ArrayRef<Registers> weights);

  void store();
  void savePartials(Value partials);
  void addPartials(Value partials, Value last, Value step);

  /// The sums over streamed tokens, the totals and the peak.
  Matrices state;

private:
  void addTile(const TileMask &mask, TokenRange tile, Value slot,
               const Matrices &scores, ValueRange tables);
  /// A pair's two tokens, and whether it exists.
  std::pair<Points, Value> locatePair(TokenRange tile, bool isFull, Value row,
                                      Value column);
  SmallVector<Registers> weighPairs(const TileMask *full, TokenRange tile,
                                    Value slot, Matrices pairs);
  void recordFaults(TokenRange tile, const Registers &failures);
  void raisePeak(const Registers &logits);
  void rescale(Registers &matrix);
  void scatter(const Attention::Sum &sum, const Registers &weights,
               const Registers &chosen, Value table);
  void addDiagonals(int64_t numRows, Value table, Value tableStart);
  void sumOverHeld(TokenRange tile, ArrayRef<Registers> weights);
  void store(const Stage &stage, const Matrices &sums, TokenRange tokens,
             Value column, int64_t width);
  Value locatePartial(Value number, const Stage *stage, Value row,
                      Value column);

  Registers map(ArrayRef<Registers> inputs,
                function_ref<Value(ValueRange)> body);
  /// Runs `body` for its effects on each element of a matrix of `columns`.
  void forEach(ArrayRef<Registers> inputs, int64_t columns,
               function_ref<void(Value, Value, ValueRange)> body);
  /// Reads the elements of a `map` over the values of `matrices`.
  AccumulatorReader getReader(const Matrices &matrices, ValueRange elements);

  CodeBuilder &b;
  const Attention &attention;
  AttentionUnits &units;
  Launch &launch;
  const AttentionTask &task;
  Value firstColumn;
  SmallVector<Registers> heldScalars;
  /// What the last rise of the peak shrinks the sums by.
  Registers scale;
  /// The shared memory of scatters.
  Value terms, entries;
};

inline SmallVector<Registers> getValues(const Matrices &matrices) {
  return llvm::to_vector(llvm::make_second_range(matrices));
}

template <typename Range>
Values flatten(Range &&matrices) {
  Values all;
  for (const Registers &matrix : matrices)
    llvm::append_range(all, matrix.values);
  return all;
}

/// The reverse of `flatten`. Returns the values that are left.
template <typename Range>
ValueRange assign(Range &&matrices, ValueRange values) {
  for (Registers &matrix : matrices) {
    matrix.values = values.take_front(matrix.values.size());
    values = values.drop_front(matrix.values.size());
  }
  return values;
}

} // namespace mlir::jagged::cuda

#endif // JAGGED_LIB_CONVERSION_LINALGTOGPU_ATTENTION_SWEEP_H
