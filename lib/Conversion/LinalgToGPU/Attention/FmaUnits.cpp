// The products of attention on the FMA units, for f32 and f64.
//
// A thread has four adjacent rows of a matrix, and every sixteenth column. The
// factors go through shared memory a few lines at a time, so any width fits.

#include "AttentionUnits.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kRows = AttentionUnits::kRows;
static constexpr int64_t kThreadsPerRow = 16;
static constexpr int64_t kRowsPerThread = kRows * kThreadsPerRow / kThreads;
/// The elements of a factor that are staged at a time.
static constexpr int64_t kStaged = 1024, kSlice = kStaged / kRows;
/// Odd, so that the lines of a column lie in different banks.
static constexpr int64_t kPitch = kRows + 1;

namespace {
class FmaUnits final : public AttentionUnits {
public:
  FmaUnits(CodeBuilder &b, const Attention &attention)
      : AttentionUnits(b, attention) {
    fitSums(attention.element.isF32() ? 256 : 128);
  }

  void enter(Launch &block) override;
  Registers splat(Value value, int64_t columns) override {
    return {Values(kRowsPerThread * getOwnColumns(columns), value), columns};
  }
  SmallVector<Registers> map(ArrayRef<Registers> inputs, int64_t columns,
                             TypeRange types, Body body) override;
  Value isFirstInRow() override { return b.eq(ownColumn, 0); }
  Registers reduce(const Registers &matrix, const Combiner &like) override;

  void step(const AttentionTask &own, Value, TokenRange tokens,
            TokenRange) override {
    task = &own;
    streamed = tokens;
  }
  Registers multiplyScores(const Attention::Score &score) override;
  Registers sumOverStreamed(const Attention::Sum &sum, const Registers &weights,
                            Value column, const Registers &partial) override {
    return addProduct(sum, weights, column, partial);
  }
  Registers sumOverHeld(unsigned, const Attention::Sum &sum,
                        const Registers &weights, Value column) override {
    return addProduct(sum, weights, column,
                      splat(b.constant(attention.element, 0), kChunk));
  }

private:
  using Locator = function_ref<Value(Value, Value)>;

  static int64_t getOwnColumns(int64_t columns) {
    return llvm::divideCeilSigned(columns, kThreadsPerRow);
  }
  /// Puts `numTokens` by `numColumns` of a factor, from those of its tile on,
  /// where `locate` says. What lies outside the factor is 0.
  void stage(unsigned number, Value token, int64_t numTokens, Value column,
             int64_t numColumns, Value buffer, Locator locate);
  /// Adds `lhs(row, k) * rhs(k, column)` for each k below `depth`.
  Values multiply(ValueRange sums, int64_t depth, Locator lhs, Locator rhs);
  Registers addProduct(const Attention::Sum &sum, const Registers &weights,
                       Value column, const Registers &partial);

  Launch *launch = nullptr;
  const AttentionTask *task = nullptr;
  TokenRange streamed;
  /// The left factor, and the right one.
  Value square, slice;
  Value ownRow, ownColumn;
};
} // namespace

void FmaUnits::enter(Launch &block) {
  launch = &block;
  square = block.createShared(kRows * kPitch, attention.element);
  slice = block.createShared(kSlice * kPitch, attention.element);
  ownRow = b.mul(b.div(block.thread, kThreadsPerRow), kRowsPerThread);
  ownColumn = b.rem(block.thread, kThreadsPerRow);
}

SmallVector<Registers> FmaUnits::map(ArrayRef<Registers> inputs,
                                     int64_t columns, TypeRange types,
                                     Body body) {
  SmallVector<Registers> results(types.size(), {{}, columns});
  int64_t count = getOwnColumns(columns);
  for (int64_t i = 0; i < kRowsPerThread; ++i) {
    for (int64_t j = 0; j < count; ++j) {
      Values elements =
          llvm::map_to_vector(inputs, [&](const Registers &input) {
            return input.values[input.columns == 1 ? i : i * count + j];
          });
      Value column =
          columns == 1 ? b.index(0) : b.add(ownColumn, j * kThreadsPerRow);
      Values computed = body(b.add(ownRow, i), column, elements);
      for (auto [result, element] : llvm::zip_equal(results, computed))
        result.values.push_back(element);
    }
  }
  return results;
}

Registers FmaUnits::reduce(const Registers &matrix, const Combiner &like) {
  Team team = launch->getTeam(kThreadsPerRow);
  int64_t count = getOwnColumns(matrix.columns);
  Registers totals{{}, 1};
  for (int64_t i = 0; i < kRowsPerThread; ++i) {
    Value total = matrix.values[i * count];
    for (int64_t j = 1; j < count; ++j)
      total = like.combine(b, total, matrix.values[i * count + j]);
    totals.values.push_back(team.combine(like, total));
  }
  return totals;
}

void FmaUnits::stage(unsigned number, Value token, int64_t numTokens,
                     Value column, int64_t numColumns, Value buffer,
                     Locator locate) {
  const Attention::Factor &factor = attention.factors[number];
  TokenRange tokens = factor.isHeld ? task->held : streamed;
  b.loop(launch->thread, numTokens * numColumns, kThreads, [&](Value position) {
    Value i = b.div(position, numColumns), j = b.rem(position, numColumns);
    Value row = b.add(b.add(tokens.first, token), i), own = b.add(column, j);
    Value element = b.choose(
        b.both(b.lt(row, tokens.last), b.lt(own, factor.width)),
        attention.element,
        [&] {
          return StageEmitter(
                     b, task->row, *factor.stage,
                     attention.getPoints(factor, task->batch, row, own, 1))
              .compute(factor.value);
        },
        [&] { return b.constant(attention.element, 0); });
    storeLanes(b, element, buffer, locate(i, j));
  });
}

Values FmaUnits::multiply(ValueRange sums, int64_t depth, Locator lhs,
                          Locator rhs) {
  launch->barrier();
  Values totals = b.loop(0, depth, 1, sums, [&](Value k, ValueRange partial) {
    Values right, next;
    for (size_t j = 0; j < partial.size() / kRowsPerThread; ++j)
      right.push_back(
          loadLanes(b, slice, rhs(k, b.add(ownColumn, j * kThreadsPerRow)), 1));
    for (int64_t i = 0; i < kRowsPerThread; ++i) {
      Value left = loadLanes(b, square, lhs(b.add(ownRow, i), k), 1);
      for (Value factor : right)
        next.push_back(
            math::FmaOp::create(b, left, factor, partial[next.size()]));
    }
    return next;
  });
  launch->barrier();
  return totals;
}

Registers FmaUnits::multiplyScores(const Attention::Score &score) {
  auto byToken = [&](Value token, Value k) {
    return b.add(b.mul(k, kPitch), token);
  };
  Values zeros = splat(b.constant(attention.element, 0), kRows).values;
  auto addSlice = [&](Value column, ValueRange sums) {
    stage(score.held, b.index(0), kRows, column, kSlice, square, byToken);
    stage(score.streamed, b.index(0), kRows, column, kSlice, slice, byToken);
    // A softmax's gradient subtracts nearly equal sums, and short runs of terms
    // round less.
    Values own = multiply(zeros, kSlice, byToken, [&](Value k, Value token) {
      return byToken(token, k);
    });
    for (auto [term, sum] : llvm::zip_equal(own, sums))
      term = b.add(sum, term);
    return own;
  };
  return {
      b.loop(0, attention.factors[score.held].width, kSlice, zeros, addSlice),
      kRows};
}

Registers FmaUnits::addProduct(const Attention::Sum &sum,
                               const Registers &weights, Value column,
                               const Registers &partial) {
  bool isOverHeld = attention.isOverHeld(sum);
  map(weights, kRows, {}, [&](Value held, Value token, ValueRange x) {
    storeLanes(b, x[0], square, b.add(b.mul(held, kPitch), token));
    return Values();
  });
  int64_t width = partial.columns;
  int64_t depth =
      std::min<int64_t>(llvm::bit_floor<uint64_t>(kStaged / width), kRows);
  auto byLine = [&](Value k, Value own) { return b.add(b.mul(k, width), own); };
  auto addSlice = [&](Value first, ValueRange sums) {
    stage(sum.factor, first, depth, column, width, slice, byLine);
    auto locateWeight = [&](Value row, Value k) {
      Value other = b.add(first, k);
      return isOverHeld ? b.add(b.mul(other, kPitch), row)
                        : b.add(b.mul(row, kPitch), other);
    };
    return multiply(sums, depth, locateWeight, byLine);
  };
  TokenRange tokens = isOverHeld ? task->held : streamed;
  return {b.loop(0, b.sub(tokens.last, tokens.first), depth, partial.values,
                 addSlice),
          width};
}

std::unique_ptr<AttentionUnits>
cuda::createFmaUnits(CodeBuilder &b, const Attention &attention) {
  return std::make_unique<FmaUnits>(b, attention);
}
