#include "JaggedDialect/Conversion/KernelCodegen/StageEmitter.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::jagged;

StageEmitter::StageEmitter(CodeBuilder &b, const RowCode &row,
                           const Stage &stage, Points points,
                           AccumulatorReader readAccumulator)
    : b(b), row(row), stage(stage), points(std::move(points)),
      readAccumulator(std::move(readAccumulator)),
      lanes(stage, this->points.width > 1 ? std::optional(this->points.laneLoop)
                                          : std::nullopt) {}

Values StageEmitter::computeTokenScalars(CodeBuilder &b, const RowCode &row,
                                         const Stage &stage, Value token,
                                         const Team &team) {
  Values scalars = getTokenScalars(row.kernel, stage);
  if (scalars.empty())
    return {};
  Points points{Values(stage.loopSizes.size())};
  points.loops[0] = token;
  StageEmitter emitter(b, row, stage, points);
  emitter.team = team;
  emitter.compute(scalars.front());
  return emitter.lookupAs(scalars, scalars);
}

StageEmitter &StageEmitter::withTokenScalars(ValueRange scalars) {
  for (auto [source, scalar] :
       llvm::zip(getTokenScalars(row.kernel, stage), scalars))
    values[source] = scalar;
  return *this;
}

void StageEmitter::assume(Value condition, bool holds) {
  values[condition] = b.constant(
      getLaneType(b.getI1Type(), lanes.isUniform(condition) ? 1 : points.width),
      holds ? -1 : 0);
}

StageEmitter StageEmitter::at(unsigned loop, Value index) const {
  StageEmitter inner = *this;
  inner.points.loops[loop] = index;
  inner.missing.clear();
  return inner;
}

Value StageEmitter::find(Value value) const {
  return stage.op->isAncestor(value.getParentBlock()->getParentOp())
             ? values.lookup(value)
             : row.lookup(value);
}

Value StageEmitter::compute(Value value) {
  emitBody();
  return getLanes(value);
}

void StageEmitter::emitBody() {
  linalg::GenericOp op = stage.op;
  Location outer = b.getLoc();
  for (OpOperand &operand : op->getOpOperands()) {
    BlockArgument argument = op.getMatchingBlockArgument(&operand);
    if (values.contains(argument))
      continue;
    SmallVector<Index> indices = getIndices(operand);
    if (op.isDpsInit(&operand) || argument.use_empty() ||
        llvm::any_of(indices, [](Index index) { return !index.value; }))
      missing.insert(argument);
    else
      values[argument] = load(operand.get(), indices);
  }
  emitBlock(*op.getBody());
  b.setLoc(outer);
}

Value StageEmitter::lookup(Value value) const {
  if (Value known = values.lookup(value))
    return known;
  return row.lookup(value);
}

Value StageEmitter::spread(Value value, LaneKind kind) {
  if (points.width == 1 || kind == LaneKind::Varying)
    return value;
  auto type = VectorType::get(points.width, value.getType());
  Value splat = vector::BroadcastOp::create(b, type, value);
  if (kind == LaneKind::Uniform)
    return splat;
  Value steps = vector::StepOp::create(b, type.clone(b.getIndexType()));
  if (!value.getType().isIndex())
    steps = arith::IndexCastOp::create(b, type, steps);
  return b.add(splat, steps);
}

Value StageEmitter::getLanes(Value value) {
  return spread(lookup(value), lanes.getKind(value));
}

/// `sources` in the form that `targets` have.
Values StageEmitter::lookupAs(ValueRange sources, ValueRange targets) {
  Values converted;
  for (auto [source, target] : llvm::zip_equal(sources, targets))
    converted.push_back(lanes.isUniform(target) ? lookup(source)
                                                : getLanes(source));
  return converted;
}

void StageEmitter::emitBlock(Block &block) {
  bool isBody = block.getParentOp() == stage.op;
  for (Operation &op : block.without_terminator()) {
    if (isBody && op.getNumResults() && values.contains(op.getResult(0)))
      continue;
    WalkResult walk = op.walk([&](Operation *nested) {
      auto index = dyn_cast<linalg::IndexOp>(nested);
      auto read = dyn_cast<memref::LoadOp>(nested);
      bool isMissing = (index && !points.loops[index.getDim()]) ||
                       (read && !readAccumulator &&
                        read.getMemRef().getDefiningOp<memref::AllocaOp>()) ||
                       llvm::any_of(nested->getOperands(), [&](Value operand) {
                         return missing.contains(operand);
                       });
      return isMissing ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (walk.wasInterrupted())
      missing.insert_range(op.getResults());
    else
      emitOp(&op);
  }
}

void StageEmitter::emitOp(Operation *op) {
  b.setLoc(op->getLoc());
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](linalg::IndexOp index) {
        values[index] = points.loops[index.getDim()];
      })
      .Case([&](memref::LoadOp read) {
        auto indices = llvm::map_to_vector(read.getIndices(), [&](Value index) {
          return Index{lookup(index), lanes.getKind(index)};
        });
        Value loaded = load(read.getMemRef(), indices);
        values[read] = loaded;
      })
      .Case([&](scf::IfOp branch) { emitBranch(branch); })
      .Case([&](scf::ForOp loop) { emitLoop(loop); })
      .Case([&](rt::FailOp fail) { emitFail(fail); })
      .Default([&](Operation *) {
        bool isVector = llvm::any_of(op->getResults(), [&](Value result) {
          return lanes.getKind(result) == LaneKind::Varying;
        });
        IRMapping mapping;
        op->walk([&](Operation *nested) {
          for (Value used : nested->getOperands())
            if (used.getParentRegion()->isAncestor(op->getParentRegion()))
              mapping.map(used, isVector ? getLanes(used) : lookup(used));
        });
        Operation *copy = b.clone(*op, mapping);
        copy->walk([&](linalg::IndexOp index) {
          index.replaceAllUsesWith(points.loops[index.getDim()]);
          index.erase();
        });
        for (auto [from, to] :
             llvm::zip(op->getResults(), copy->getResults())) {
          if (isVector)
            to.setType(getLaneType(to.getType(), points.width));
          values[from] = to;
        }
      });
}

static SmallVector<Type>
getLaneTypes(ValueRange values, const LaneAnalysis &lanes, int64_t width) {
  return llvm::map_to_vector(values, [&](Value value) {
    return getLaneType(value.getType(), lanes.isUniform(value) ? 1 : width);
  });
}

/// Runs one side of `op` for the lanes in `taken`, if there are any.
Values StageEmitter::emitMaskedBlock(Block *block, Value taken, scf::IfOp op) {
  if (!block)
    return {};
  auto emit = [&] {
    emitBlock(*block);
    return lookupAs(block->getTerminator()->getOperands(), op.getResults());
  };
  if (llvm::all_of(block->without_terminator(),
                   [](Operation &nested) { return isPure(&nested); }))
    return emit();

  llvm::SaveAndRestore narrowed(mask, b.both(mask, taken));
  SmallVector<Type> types = getLaneTypes(op.getResults(), lanes, points.width);
  return b.choose(
      vector::ReductionOp::create(b, vector::CombiningKind::OR, mask), types,
      emit, [&] {
        return llvm::map_to_vector(
            types, [&](Type type) { return b.constant(type, 0); });
      });
}

/// A scalar test, or null. A range that holds the first and the last of
/// consecutive lanes holds them all.
Value StageEmitter::holdsInAllLanes(Value condition) {
  using enum arith::CmpIPredicate;
  if (lanes.isUniform(condition))
    return lookup(condition);
  if (auto both = condition.getDefiningOp<arith::AndIOp>()) {
    Value lhs = holdsInAllLanes(both.getLhs());
    Value rhs = holdsInAllLanes(both.getRhs());
    return lhs && rhs ? b.both(lhs, rhs) : nullptr;
  }
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (!test || lanes.getKind(test.getLhs()) != LaneKind::Consecutive ||
      !lanes.isUniform(test.getRhs()) ||
      !llvm::is_contained({slt, sle, sgt, sge, ult, ule}, test.getPredicate()))
    return {};
  auto holdsIn = [&](int64_t lane) -> Value {
    return arith::CmpIOp::create(b, test.getPredicate(),
                                 b.add(lookup(test.getLhs()), lane),
                                 lookup(test.getRhs()));
  };
  Value inFirst = holdsIn(0);
  return b.both(inFirst, holdsIn(points.width - 1));
}

Values StageEmitter::emitMaskedBranch(scf::IfOp op) {
  Value taken = getLanes(op.getCondition());
  Values results = emitMaskedBlock(op.thenBlock(), taken, op);
  Values others = emitMaskedBlock(op.elseBlock(), b.negate(taken), op);
  for (auto [result, other] : llvm::zip_equal(results, others))
    result = b.select(taken, result, other);
  return results;
}

void StageEmitter::emitBranch(scf::IfOp op) {
  auto emit = [&](Block *block) -> Values {
    if (!block)
      return {};
    emitBlock(*block);
    return lookupAs(block->getTerminator()->getOperands(), op.getResults());
  };
  bool isUniform = lanes.isUniform(op.getCondition());
  Value isTakenByAll =
      isUniform || (row.kernel.target.isSimd && !mask && !isPure(op))
          ? holdsInAllLanes(op.getCondition())
          : nullptr;
  Values results = !isTakenByAll
                       ? emitMaskedBranch(op)
                       : b.choose(
                             isTakenByAll,
                             getLaneTypes(op.getResults(), lanes, points.width),
                             [&] { return emit(op.thenBlock()); },
                             [&] {
                               return isUniform ? emit(op.elseBlock())
                                                : emitMaskedBranch(op);
                             });
  for (auto [from, to] : llvm::zip_equal(op.getResults(), results))
    values[from] = to;
}

/// Combines the terms `first * width` to `last * width` of a loop, `width` at a
/// time, or this thread's share of them.
Value StageEmitter::emitTerms(scf::ForOp op, const Combiner &combiner,
                              int64_t width, Value first, Value last) {
  StageEmitter inner = *this;
  inner.points.width = width;
  inner.lanes = LaneAnalysis(op, width > 1);
  inner.mask = {};
  inner.team = {};
  inner.missing.insert(op.getRegionIterArg(0));
  if (team.size > 1)
    first = b.add(first, team.member);
  Value partial =
      b.loop(first, last, team.size, combiner.createIdentity(b, width),
             [&](Value i, ValueRange carried) -> Values {
               inner.values[op.getInductionVar()] = b.mul(i, width);
               inner.emitBlock(*op.getBody());
               return {combiner.combine(b, carried[0],
                                        inner.getLanes(combiner.getTerm()))};
             })[0];
  return combiner.combineLanes(b, partial);
}

/// Runs a loop for one lane of the points, with lanes of its own.
Value StageEmitter::emitVectorLoop(scf::ForOp op, const Combiner &combiner,
                                   int64_t lane) {
  constexpr int64_t kMaxLanes = 16;
  StageEmitter one = *this;
  visitUsedValuesDefinedAbove(op.getRegion(), [&](OpOperand *use) {
    Value used = use->get();
    if (lanes.getKind(used) == LaneKind::Consecutive)
      one.values[used] = b.add(lookup(used), lane);
    else if (lanes.getKind(used) == LaneKind::Varying)
      one.values[used] = vector::ExtractOp::create(b, lookup(used), lane);
  });
  if (readAccumulator)
    one.readAccumulator = [&](unsigned number) -> Value {
      Value total = readAccumulator(number);
      if (!isa<VectorType>(total.getType()))
        return total;
      return vector::ExtractOp::create(b, total, lane);
    };
  int64_t width = std::min(row.kernel.target.loopVectorBytes /
                               LaneAnalysis(op, true).getNarrowestBytes(),
                           kMaxLanes);
  Value count = lookup(op.getUpperBound()), numVectors = b.div(count, width);
  Value total = one.emitTerms(op, combiner, width, b.index(0), numVectors);
  if (!isZeroInteger(b.rem(count, width)))
    total = combiner.combine(
        b, total,
        one.emitTerms(op, combiner, 1, b.mul(numVectors, width), count));
  return team.size > 1 ? team.combine(combiner, total) : total;
}

void StageEmitter::emitLoop(scf::ForOp op) {
  if (Combiner combiner = matchVectorLoop(op)) {
    Value result = op.getResult(0), total;
    if (lanes.isUniform(result))
      total = emitVectorLoop(op, combiner, 0);
    else if (lanes.runsPerLane(op) && !mask)
      total = vector::FromElementsOp::create(
          b, getLaneType(result.getType(), points.width),
          llvm::map_to_vector(llvm::seq(points.width), [&](int64_t lane) {
            return emitVectorLoop(op, combiner, lane);
          }));
    if (total) {
      values[result] = total;
      return;
    }
  }

  ValueRange carried = op.getRegionIterArgs();
  Values results =
      b.loop(lookup(op.getLowerBound()), lookup(op.getUpperBound()),
             lookup(op.getStep()), lookupAs(op.getInitArgs(), carried),
             [&](Value i, ValueRange current) {
               values[op.getInductionVar()] = i;
               for (auto [from, to] : llvm::zip_equal(carried, current))
                 values[from] = to;
               emitBlock(*op.getBody());
               return lookupAs(op.getYieldedValues(), carried);
             });
  for (auto [from, to] : llvm::zip_equal(op.getResults(), results))
    values[from] = to;
}

/// Reports the values of the first lane that fails.
void StageEmitter::emitFail(rt::FailOp op) {
  OpFoldResult lane = b.getIndexAttr(0);
  if (mask) {
    Value numbers =
        b.select(mask, spread(b.index(0), LaneKind::Consecutive), points.width);
    lane = vector::ReductionOp::create(b, vector::CombiningKind::MINUI, numbers)
               .getResult();
  }
  Values reported =
      llvm::map_to_vector(op.getValues(), [&](Value value) -> Value {
        if (lanes.isUniform(value))
          return lookup(value);
        return vector::ExtractOp::create(b, getLanes(value), lane);
      });
  rt::FailOp::create(b, op.getMessage(), reported);
}
