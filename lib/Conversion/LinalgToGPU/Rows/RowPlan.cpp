#include "RowPlan.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kCacheLineBytes = 128, kSectorBytes = 32;
/// Longer rows are cut, or the last of them would keep one block busy after
/// all others have ended.
static constexpr int64_t kLongestRowInParts = 1024;

PowerOfTwo PowerOfTwo::of(CodeBuilder &b, int64_t number) {
  return {b.index(llvm::Log2_64(number))};
}

Value PowerOfTwo::times(CodeBuilder &b, int64_t factor) const {
  return times(b, b.constant(log.getType(), factor));
}

Value PowerOfTwo::times(CodeBuilder &b, Value factor) const {
  return b.createOrFold<arith::ShLIOp>(factor, log);
}

Value PowerOfTwo::quotient(CodeBuilder &b, Value dividend) const {
  return b.createOrFold<arith::ShRUIOp>(dividend, log);
}

Value PowerOfTwo::remainder(CodeBuilder &b, Value dividend) const {
  return b.createOrFold<arith::AndIOp>(dividend, b.sub(get(b), 1));
}

PowerOfTwo PowerOfTwo::over(CodeBuilder &b, PowerOfTwo divisor) const {
  return {b.sub(log, divisor.log)};
}

/// The smallest factor that makes `unit` reach `number`, or else `limit`.
static PowerOfTwo findFactor(CodeBuilder &b, Operand unit, Value number,
                             int64_t limit) {
  Value log = b.index(0);
  for (int64_t factor = 1; factor < limit; factor *= 2)
    log = b.select(b.lt(b.mul(unit, factor), number), llvm::Log2_64(factor) + 1,
                   log);
  return {log};
}

static int64_t chooseMaxTeamSize(const Kernel &kernel,
                                 const ColumnVectors &columns) {
  // Narrow teams leave room on chip for more tokens.
  int64_t most = std::min(
      kernel.writesTokens() ? kCacheLineBytes / columns.bytes : kWarpSize,
      kWarpSize);
  int64_t count = getConstantIntValue(columns.count).value_or(most);
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::clamp<int64_t>(count, 1, most)));
}

RowPlan::RowPlan(CodeBuilder &b, const Kernel &kernel, const Target &target)
    : b(b), kernel(kernel), accumulators(kernel.getAccumulators()),
      columns(b, kernel), staged(b, kernel, columns, target),
      sharesTokenScalars(
          llvm::any_of(kernel.stages,
                       [&](const Stage &stage) {
                         return !getTokenScalars(kernel, stage).empty();
                       })),
      maxTeamSize(chooseMaxTeamSize(kernel, columns)),
      teamSize(chooseTeamSize()),
      teamsPerBlock(PowerOfTwo::of(b, kThreads).over(b, teamSize)),
      maxParts(chooseMaxParts()),
      numGroups(b.ceilDiv(columns.count, teamSize.get(b))),
      cutter(b, kernel, chooseWholeRow()) {
  planShortRows();
  findEarlyStages();
}

PowerOfTwo RowPlan::chooseTeamSize() {
  return sharesTokenScalars ? PowerOfTwo::of(b, maxTeamSize)
                            : findFactor(b, 1, columns.count, maxTeamSize);
}

PowerOfTwo RowPlan::chooseMaxParts() {
  if (!staged.depth || sharesTokenScalars)
    return PowerOfTwo::of(b, 1);
  return findFactor(b, kSectorBytes, teamSize.times(b, columns.bytes),
                    kCacheLineBytes / kSectorBytes);
}

Value RowPlan::chooseWholeRow() {
  if (!staged.depth)
    return teamsPerBlock.times(
        b, kernel.writesTokens() || columns.isNarrow() ? 64 : 32);
  Value inOnePart = teamsPerBlock.times(b, staged.depth);
  return b.max(inOnePart,
               b.min(maxParts.times(b, inOnePart), kLongestRowInParts));
}

PowerOfTwo RowPlan::countParts(Value numTokens) const {
  PowerOfTwo needed = findFactor(b, teamsPerBlock.times(b, staged.depth),
                                 numTokens, kCacheLineBytes / kSectorBytes);
  return isZeroInteger(maxParts.log)
             ? maxParts
             : PowerOfTwo{b.min(needed.log, maxParts.log)};
}

/// Many tokens keep enough loads in flight, but long code would spill. Stages
/// after the first find theirs in a cache.
int64_t RowPlan::getRoundSize(unsigned stage) const {
  constexpr int64_t kShortBody = 7;
  int64_t size = countOps(kernel.stages[stage]) <= kShortBody ? 8 : 4;
  return columns.isNarrow() && stage == 0 ? 2 * size : size;
}

void RowPlan::planShortRows() {
  // What a thread should have of a row of the mean length.
  int64_t share = staged.depth ? staged.depth / 2 : columns.isNarrow() ? 16 : 8;
  Value mean = b.div(kernel.getExtent(b), b.max(kernel.getNumRows(), 1));
  crewSize = findFactor(b, share, teamSize.times(b, mean), kWarpSize);
  crewSize.log = b.max(crewSize.log, teamSize.log);
  shortRow = teamSize.quotient(
      b, b.index(kWarpSize * (staged.depth ? staged.depth : 4 * share)));
  usualRow = b.min(crewSize.over(b, teamSize).times(b, 4 * share), shortRow);
  // With a crew for each, and about two shares for each thread.
  rowsPerBlock =
      b.min(b.max(b.div(teamsPerBlock.times(b, 2 * share), b.max(mean, 1)), 1),
            crewSize.quotient(b, b.index(kThreads)));
}

void RowPlan::findEarlyStages() {
  for (const Stage &stage : accumulators) {
    bool readsTotals = llvm::any_of(
        accumulators.take_front(numEarlyStages), [&](const Stage &earlier) {
          return llvm::any_of(
              earlier.getOutput().getUsers(),
              [&](Operation *user) { return stage.op->isAncestor(user); });
        });
    if (readsTotals) {
      std::optional<OnlineSum> sum = OnlineSum::match(kernel, stage);
      if (!sum)
        return;
      onlineSums.try_emplace(numEarlyStages, *sum);
    }
    ++numEarlyStages;
  }
}

bool RowPlan::isPeakOfOnlineSum(unsigned stage) const {
  return llvm::any_of(onlineSums.values(),
                      [&](const OnlineSum &sum) { return sum.peak == stage; });
}
