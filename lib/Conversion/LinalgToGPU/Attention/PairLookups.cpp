#include "PairLookups.h"

#include "ScoreCode.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;
using enum Dependences::Source;

/// On a branch whose loads have moved out, and on those loads.
static constexpr StringLiteral kDeferredAttr = "jagged.deferred";

static arith::CmpIOp getTest(scf::IfOp branch) {
  return branch.getCondition().getDefiningOp<arith::CmpIOp>();
}

/// Whether `op` is `index < size ? table[index] : fail`, for an index of both
/// tokens. Its first side must be safe for any index in range.
static bool isPairLookup(Operation *op, Dependences &dependences) {
  auto branch = dyn_cast<scf::IfOp>(op);
  arith::CmpIOp test = branch ? getTest(branch) : nullptr;
  if (!test || test.getPredicate() != arith::CmpIPredicate::ult ||
      op->getNumResults() != 1 ||
      branch.elseBlock()->getOps<rt::FailOp>().empty())
    return false;
  auto isInStage = [&](Value value) {
    return value.getParentBlock() == op->getBlock();
  };
  Value index = test.getLhs();
  SetVector<Value> used;
  getUsedValuesDefinedAbove(branch.getThenRegion(), used);
  return dependences.has(index, Held) && dependences.has(index, Streamed) &&
         !dependences.has(index, Column | Sums | Branch) &&
         (!isInStage(test.getRhs()) ||
          matchPattern(test.getRhs(), m_Constant())) &&
         llvm::all_of(used,
                      [&](Value value) {
                        return value == index ||
                               value.getDefiningOp<linalg::IndexOp>() ||
                               !dependences.has(value, ~0U);
                      }) &&
         llvm::all_of(*branch.thenBlock(), [](Operation &nested) {
           return isa<memref::LoadOp>(nested) || isPure(&nested);
         });
}

/// Turns `if (isBad) fail` into a lookup that loads nothing. Its result is what
/// lets an emitter leave it out.
static scf::IfOp addResult(scf::IfOp check) {
  CodeBuilder b(check.getLoc(), OpBuilder(check));
  Value zero = b.index(0);
  Value result = b.choose(
      check.getCondition().getDefiningOp()->getOperand(0), b.getIndexType(),
      [&] { return zero; },
      [&] {
        for (Operation &op : llvm::make_early_inc_range(
                 check.thenBlock()->without_terminator()))
          op.moveBefore(b.getBlock(), b.getInsertionPoint());
        return zero;
      });
  check.erase();
  return result.getDefiningOp<scf::IfOp>();
}

/// Whether `op` runs only if a test does not hold, as the check of a scatter
/// does.
static bool isBareCheck(Operation &op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  return branch && !branch.elseBlock() &&
         matchPattern(branch.getCondition(),
                      m_Op<arith::XOrIOp>(m_Op<arith::CmpIOp>(), m_One()));
}

static void moveLoadsOut(scf::IfOp branch) {
  CodeBuilder b(branch.getLoc(), OpBuilder(branch));
  Value index = getTest(branch).getLhs();
  IRMapping mapping;
  mapping.map(index, b.select(branch.getCondition(), index, 0));
  for (Operation &op : branch.thenBlock()->without_terminator())
    if (Operation *copy = b.clone(op, mapping); isa<memref::LoadOp>(copy))
      copy->setAttr(kDeferredAttr, b.getUnitAttr());
  branch.getResult(0).replaceAllUsesWith(
      mapping.lookupOrDefault(branch.thenYield().getOperand(0)));
  branch->setAttr(kDeferredAttr, b.getUnitAttr());
}

void PairLookups::deferChecks(const Attention &attention) {
  Dependences dependences;
  SmallVector<Operation *> branches;
  for (const Stage *stage : getScoreStages(attention))
    for (Operation &op : stage->op->getRegion(0).front())
      if (dependences.isBranchOfScoreCode(op))
        branches.push_back(&op);
  for (Operation *&op : branches)
    if (isBareCheck(*op))
      op = addResult(cast<scf::IfOp>(op));
  if (llvm::all_of(branches, [&](Operation *op) {
        return isPairLookup(op, dependences);
      }))
    for (Operation *op : branches)
      moveLoadsOut(cast<scf::IfOp>(op));
}

PairLookups::PairLookups(const Attention &attention) : attention(attention) {
  for (const Stage *stage : getScoreStages(attention))
    for (scf::IfOp branch : stage->op->getRegion(0).getOps<scf::IfOp>())
      if (branch->hasAttr(kDeferredAttr))
        lookups.push_back({stage, branch});
}

Value PairLookups::emitUnchecked(CodeBuilder &b, StageEmitter &emitter) const {
  auto own = llvm::make_filter_range(lookups, [&](const Lookup &lookup) {
    return lookup.stage == &emitter.getStage();
  });
  for (Lookup lookup : own)
    emitter.define(lookup.check.getResult(0),
                   b.constant(lookup.check.getType(0), 0));
  emitter.emitBody();
  Value passes;
  for (Lookup lookup : own)
    passes = b.both(passes, emitter.find(lookup.check.getCondition()));
  return passes;
}

void PairLookups::check(CodeBuilder &b, const AttentionTask &task, Value held,
                        TokenRange streamed) const {
  b.loop(streamed.first, streamed.last, 1, [&](Value token) {
    for (const Stage *stage : getScoreStages(attention)) {
      StageEmitter emitter(b, task.row, *stage,
                           attention.getPoints(task.batch, held, token, {}));
      for (auto load : stage->op->getRegion(0).getOps<memref::LoadOp>())
        if (load->hasAttr(kDeferredAttr))
          emitter.define(load, b.constant(load.getType(), 0));
      emitter.emitBody();
    }
  });
}

TokenRange PairLookups::getSafeTokens(CodeBuilder &b,
                                      const AttentionTask &task) const {
  auto [first, last] = task.streamed;
  Value hasEntries;
  for (const Lookup &lookup : lookups)
    hasEntries =
        b.both(hasEntries, b.lt(0, task.row.lookupSize(getAsOpFoldResult(
                                       getTest(lookup.check).getRhs()))));
  if (!hasEntries)
    return task.streamed;
  b.when(b.negate(hasEntries), [&] {
    check(b, task, task.held.first, {first, b.min(b.add(first, 1), last)});
  });
  return {first, b.select(hasEntries, last, first)};
}
