#include "ScoreScalars.h"

#include "ScoreCode.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;
using enum Dependences::Source;

/// Goes back from the results of the score code to the last values that depend
/// on one token only.
class ScoreScalars::Finder {
public:
  explicit Finder(ScoreScalars &scalars) : scalars(scalars) {}

  void search(const Stage &stage, ValueRange results) {
    for (Value result : results)
      if (result)
        visit(stage, result);
    // A check runs even if nothing uses it.
    for (Operation &op : stage.op->getRegion(0).front()) {
      if (dependences.isTokenLookup(op))
        visit(stage, op.getResult(0));
      scalars.restNeedsTokens |= dependences.isBranchOfScoreCode(op);
    }
  }

private:
  void visit(const Stage &stage, Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || !dependences.has(value, Memory) || !seen.insert(value).second)
      return;
    bool isStreamed = dependences.has(value, Streamed);
    if (dependences.isTokenLookup(*op) ||
        (!dependences.has(value, Sums | Branch | Column) &&
         !(isStreamed && dependences.has(value, Held))))
      return add(isStreamed ? scalars.streamed : scalars.held, stage, value);
    scalars.restNeedsTokens |= isa<memref::LoadOp>(op);
    SetVector<Value> operands(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    for (Value operand : operands)
      visit(stage, operand);
  }

  static void add(SmallVectorImpl<Scalar> &all, const Stage &stage,
                  Value value) {
    for (Scalar &known : all)
      if (Attention::areEquivalent(known.copies[0], value))
        return known.copies.push_back(value);
    all.push_back({&stage, {value}});
  }

  ScoreScalars &scalars;
  Dependences dependences;
  DenseSet<Value> seen;
};

ScoreScalars::ScoreScalars(const Attention &attention)
    : restNeedsTokens(false), attention(&attention) {
  Finder finder(*this);
  for (const Stage *stage : {attention.logits, attention.peak})
    if (stage)
      finder.search(*stage, stage->getValue());
  for (const Attention::Sum *sum : attention.getWeighted())
    finder.search(*sum->stage, {sum->weight, sum->position});
}

SmallVector<Type> ScoreScalars::getHeldTypes() const {
  return llvm::map_to_vector(
      held, [](const Scalar &scalar) { return scalar.copies[0].getType(); });
}

Values ScoreScalars::computeHeld(CodeBuilder &b, const AttentionTask &task,
                                 Value token) const {
  return llvm::map_to_vector(held, [&](const Scalar &scalar) {
    return StageEmitter(b, task.row, *scalar.stage,
                        attention->getPoints(task.batch, token, {}, {}))
        .compute(scalar.copies[0]);
  });
}

int64_t ScoreScalars::getBytesPerStreamedToken() const {
  int64_t bytes = 0;
  for (const Scalar &scalar : streamed)
    bytes += DataLayout().getTypeSize(scalar.copies[0].getType());
  return bytes;
}

void ScoreScalars::allocate(Launch &launch, int64_t numTokens) {
  buffers = llvm::map_to_vector(streamed, [&](const Scalar &scalar) {
    return launch.createShared(numTokens, scalar.copies[0].getType());
  });
}

Values ScoreScalars::computeStreamed(CodeBuilder &b, const AttentionTask &task,
                                     TokenRange tile, Value column) const {
  Value token = b.min(b.add(tile.first, column), b.sub(tile.last, 1));
  return llvm::map_to_vector(streamed, [&](const Scalar &scalar) {
    return StageEmitter(b, task.row, *scalar.stage,
                        attention->getPoints(task.batch, {}, token, {}))
        .compute(scalar.copies[0]);
  });
}

void ScoreScalars::storeStreamed(CodeBuilder &b, ValueRange scalars,
                                 Value position) const {
  for (auto [scalar, buffer] : llvm::zip_equal(scalars, buffers))
    storeLanes(b, scalar, buffer, position);
}

void ScoreScalars::define(CodeBuilder &b, StageEmitter &emitter,
                          ValueRange ofHeld, Value position) const {
  auto defineAs = [&](const Scalar &scalar, Value known) {
    for (Value copy : scalar.copies)
      emitter.define(copy, known);
  };
  for (auto [scalar, known] : llvm::zip_equal(held, ofHeld))
    defineAs(scalar, known);
  for (auto [scalar, buffer] : llvm::zip_equal(streamed, buffers))
    defineAs(scalar, loadLanes(b, buffer, position, 1));
}
