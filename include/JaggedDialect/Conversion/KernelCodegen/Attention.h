// The stages of an `attention` kernel, by their role.
//
// Each has the loops batch..., held (i), streamed (j) and column (c):
//
//   score     s[i, j] = sum over c of held[i, c] * streamed[j, c]
//   logits    x[i, j] = any code, which reads scores
//   peak      m[i]    = max over j of x[i, j], or of any code
//   sum       a[i, c] = sum over j of weight[i, j] * streamed[j, c]
//             a[j, c] = sum over i of weight[i, j] * held[i, c]
//   total     t[i]    = sum over j of weight[i, j]
//   scatter   h[c]    = sum over i and j of weight[i, j] if position[i, j] is c
//   store     a result at [i, c], [j, c] or [c], from what those give there
//
// With a peak, every weight is proportional to `exp(x - m)`. So a schedule may
// give it the maximum so far, and rescale the sums when that rises. A sum over
// i comes only with at most `kFewQueries` of them. A scatter that all rows
// store to one place is summed over the rows too.

#ifndef JAGGED_CONVERSION_KERNELCODEGEN_ATTENTION_H
#define JAGGED_CONVERSION_KERNELCODEGEN_ATTENTION_H

#include "JaggedDialect/Conversion/KernelCodegen/StageEmitter.h"

namespace mlir::jagged {

class Attention {
public:
  /// A matrix of tokens by columns that one or more products read.
  struct Factor {
    const Stage *stage;
    Value value;
    bool isHeld;
    int64_t width;
  };
  struct Score {
    const Stage *stage;
    /// Positions in `factors`.
    unsigned held, streamed;
  };
  /// A sum, a total or a scatter.
  struct Sum {
    const Stage *stage;
    Value weight;
    /// For a sum.
    unsigned factor = 0;
    /// For a scatter.
    Value position = {};
    const Stage *store = nullptr;
    bool isOverRows = false;
  };

  explicit Attention(const Kernel &kernel);

  /// Whether the stages are those above. Nothing else is meaningful otherwise.
  bool isValid() const { return valid; }
  const Stage &getStage(unsigned number) const { return kernel.stages[number]; }
  /// The sums, totals and scatters.
  SmallVector<const Sum *> getWeighted() const;
  bool isOverHeld(const Sum &sum) const { return factors[sum.factor].isHeld; }
  bool hasSumsOverHeld() const { return !streamedStores.empty(); }
  int64_t getNumColumns(const Stage &stage) const;

  /// Whether two stages compute a value in the same way from their loops.
  static bool areEquivalent(Value lhs, Value rhs, int depth = 8);

  /// Any of the three indices may be null.
  Points getPoints(ValueRange batch, Value held, Value streamed, Value column,
                   unsigned laneLoop = 0, int64_t width = 1) const;
  /// With lanes along the columns.
  Points getPoints(const Factor &factor, ValueRange batch, Value token,
                   Value column, int64_t width) const;

  /// What the peak starts from.
  Value createLowestPeak(CodeBuilder &b, int64_t width) const;
  Value raisePeak(CodeBuilder &b, Value partial, Value logit) const;

  /// What two partial results shrink by under the higher of their peaks.
  struct Rescaling {
    /// The sum of two of their totals. Without a peak, the plain one.
    Value add(CodeBuilder &b, Value lhs, Value rhs) const;
    Value peak, lhsScale, rhsScale;
  };
  Rescaling mergePeaks(CodeBuilder &b, Value lhs, Value rhs) const;

  /// Zeroes entries `first`, `first + step`, ... of one task's partial sums.
  void clearTable(CodeBuilder &b, const Sum &scatter, Value tables, Value task,
                  Operand first, Operand step) const;

  const Kernel &kernel;
  unsigned heldLoop = 0, streamedLoop = 0, columnLoop = 0;
  ArrayRef<OpFoldResult> batchSizes;
  OpFoldResult heldSize, streamedSize;
  /// That of the scores and the sums.
  Type element;

  SmallVector<Factor> factors;
  SmallVector<Score> scores;
  const Stage *logits = nullptr, *peak = nullptr;
  SmallVector<Sum> sums, totals, scatters;
  SmallVector<const Stage *> heldStores, streamedStores;

private:
  bool addStage(const Stage &stage);
  bool addStore(const Stage &stage);
  bool addProduct(const Stage &stage, unsigned reducedLoop);
  unsigned addFactor(const Stage &stage, Value value, bool isHeld);

  bool valid = false;
};

} // namespace mlir::jagged

#endif // JAGGED_CONVERSION_KERNELCODEGEN_ATTENTION_H
