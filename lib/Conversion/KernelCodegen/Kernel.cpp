#include "JaggedDialect/Conversion/KernelCodegen/Kernel.h"

#include "JaggedDialect/Conversion/KernelCodegen/Attention.h"
#include "JaggedDialect/Conversion/KernelCodegen/RunningSum.h"
#include "JaggedDialect/Transforms/Utils/Cleanup.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::jagged;

using rt::Schedule;

Type jagged::getLaneType(Type element, int64_t width) {
  return width == 1 ? element : VectorType::get(width, element);
}

Value jagged::loadLanes(CodeBuilder &b, Value buffer, Value position,
                        int64_t width, llvm::MaybeAlign alignment) {
  if (width == 1)
    return memref::LoadOp::create(b, buffer, position);
  return vector::LoadOp::create(
      b, VectorType::get(width, getElementTypeOrSelf(buffer)), buffer, position,
      /*nontemporal=*/false, alignment);
}

void jagged::storeLanes(CodeBuilder &b, Value lanes, Value buffer,
                        Value position, llvm::MaybeAlign alignment) {
  if (isa<VectorType>(lanes.getType()))
    vector::StoreOp::create(b, lanes, buffer, position, /*nontemporal=*/false,
                            alignment);
  else
    memref::StoreOp::create(b, lanes, buffer, position);
}

static int64_t findDivisor(Value value, int64_t limit, int depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return std::gcd(limit, *constant % limit);
  Operation *op = value.getDefiningOp();
  if (!depth || !isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                                 arith::MinSIOp, arith::MaxSIOp>(op))
    return 1;
  int64_t rhs = findDivisor(op->getOperand(1), limit, depth - 1);
  if (isa<arith::MulIOp>(op))
    return rhs == limit
               ? limit
               : rhs * findDivisor(op->getOperand(0), limit / rhs, depth - 1);
  return findDivisor(op->getOperand(0), rhs, depth - 1);
}

int64_t jagged::getKnownDivisor(OpFoldResult value, int64_t limit) {
  constexpr int kMaxDepth = 12;
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return std::gcd(limit, *constant % limit);
  return findDivisor(cast<Value>(value), limit, kMaxDepth);
}

Value jagged::flattenBuffer(CodeBuilder &b, Value buffer) {
  if (cast<MemRefType>(buffer.getType()).getRank() == 1)
    return buffer;
  OpFoldResult size = b.product(memref::getMixedSizes(b, b.getLoc(), buffer));
  return memref::ReinterpretCastOp::create(b, buffer, b.getIndexAttr(0), size,
                                           OpFoldResult(b.getIndexAttr(1)));
}

//===----------------------------------------------------------------------===//
// Stage
//===----------------------------------------------------------------------===//

Combiner::Combiner(Value result, Value partial) {
  Operation *candidate = result.getDefiningOp();
  if (linalg::getCombinerOpKind(candidate) && partial.hasOneUse() &&
      candidate->getOperand(0) == partial)
    op = candidate;
}

vector::CombiningKind Combiner::getKind() const {
  return linalg::getCombinerOpKind(op).value_or(vector::CombiningKind::ADD);
}

Value Combiner::createIdentity(CodeBuilder &b, int64_t width) const {
  TypedAttr identity = arith::getNeutralElement(op).value_or(TypedAttr());
  if (width > 1)
    identity = DenseElementsAttr::get(
        VectorType::get(width, identity.getType()), identity);
  return arith::ConstantOp::create(b, identity);
}

Value Combiner::combine(CodeBuilder &b, Value lhs, Value rhs) const {
  if (auto product = rhs.getDefiningOp<arith::MulFOp>();
      product && isa<arith::AddFOp>(op))
    return math::FmaOp::create(b, product.getLhs(), product.getRhs(), lhs);
  return b
      .create(b.getLoc(), op->getName().getIdentifier(), {lhs, rhs},
              lhs.getType())
      ->getResult(0);
}

Value Combiner::combineLanes(CodeBuilder &b, Value lanes) const {
  if (!isa<VectorType>(lanes.getType()))
    return lanes;
  return vector::ReductionOp::create(b, getKind(), lanes);
}

Value Stage::getValue() const {
  return combiner ? combiner.getTerm()
                  : op->getRegion(0).front().getTerminator()->getOperand(0);
}

static OpFoldResult getViewSize(Value view, unsigned axis) {
  if (auto cast = view.getDefiningOp<memref::ReinterpretCastOp>())
    return cast.getMixedSizes()[axis];
  if (auto local = view.getDefiningOp<memref::AllocaOp>())
    return local.getMixedSizes()[axis];
  return {};
}

static FailureOr<Stage> analyzeStage(linalg::GenericOp op, bool onlyStores) {
  if (op.getNumDpsInits() != 1 || !op.hasPureBufferSemantics() ||
      !cast<linalg::LinalgOp>(*op).hasOnlyProjectedPermutations())
    return op.emitOpError("expected buffers that are indexed by loops, and one "
                          "output");
  Stage stage{op, SmallVector<OpFoldResult>(op.getNumLoops())};
  for (auto [loop, size] : llvm::enumerate(stage.loopSizes)) {
    Value view;
    unsigned axis = 0;
    if (failed(op.mapIterationSpaceDimToOperandDim(loop, view, axis)) ||
        !(size = getViewSize(view, axis)))
      return op.emitOpError("expected a view for the size of loop ") << loop;
  }
  if (onlyStores)
    return stage;
  stage.combiner = Combiner(stage.getValue(), op.getRegionOutputArgs().front());
  if (!stage.combiner)
    return op.emitOpError("expected to combine its output with a term");
  return stage;
}

//===----------------------------------------------------------------------===//
// Kernel
//===----------------------------------------------------------------------===//

/// Whether the numbers of stages and of their loops are those of the schedule.
static bool hasFormOfSchedule(const Kernel &kernel) {
  Schedule schedule = kernel.getSchedule();
  if (schedule == Schedule::General)
    return kernel.stages.empty();
  if (schedule == Schedule::Scan) {
    Block &body = kernel.op->getRegion(0).front();
    auto loop = body.empty() ? nullptr : dyn_cast<scf::ForOp>(body.back());
    return kernel.stages.empty() && loop && isRunningSum(loop.getResultTypes());
  }
  if (schedule == Schedule::Attention)
    return Attention(kernel).isValid();
  if (kernel.stages.empty())
    return false;
  size_t numLoops = kernel.getLastStage().loopSizes.size();
  ArrayRef<Stage> accumulators = kernel.getAccumulators();
  if (schedule == Schedule::TokenParallel)
    return numLoops >= 1 && accumulators.empty();
  if (schedule == Schedule::RaggedM || schedule == Schedule::RaggedK)
    if (numLoops < 2 || accumulators.size() != 1 ||
        !accumulators[0].getValue().getDefiningOp<arith::MulFOp>())
      return false;
  return numLoops >= 1 && !accumulators.empty() &&
         llvm::all_of(accumulators, [&](const Stage &stage) {
           return stage.loopSizes.size() ==
                  numLoops + (schedule == Schedule::RowSoftmax ? 0 : 1);
         });
}

FailureOr<Kernel> Kernel::analyze(rt::KernelOp op, VectorTarget target) {
  Kernel kernel;
  kernel.target = target;
  kernel.op = op;
  kernel.offsets = op.getOffsets();
  kernel.schedule = op.getSchedule();
  kernel.rows = op.getRows();
  kernel.tokens = op.getTokens();
  for (auto generic : op.getBody()->getOps<linalg::GenericOp>()) {
    FailureOr<Stage> stage =
        analyzeStage(generic, kernel.schedule == Schedule::Attention
                                  ? generic.getNumReductionLoops() == 0
                                  : !generic->getNextNode());
    if (failed(stage))
      return failure();
    kernel.stages.push_back(*stage);
  }
  if (op.getBody()->getNumArguments() != 1 || !hasFormOfSchedule(kernel))
    return op.emitOpError("does not have the form of its schedule");
  return kernel;
}

Kernel Kernel::withStreamedTokens() const {
  Kernel streamed = *this;
  if (Value own = streamed.op.getStreamedOffsets()) {
    streamed.offsets = own;
    streamed.tokens = streamed.op.getStreamedTokens();
  }
  return streamed;
}

bool Kernel::writesTokens() const {
  return schedule != Schedule::RowReduction && schedule != Schedule::RaggedK;
}

Value Kernel::getExtent(CodeBuilder &b) const {
  return offsets ? tokens : b.mul(rows, tokens);
}

Value Kernel::getRowBegin(CodeBuilder &b, Value row) const {
  if (!offsets)
    return b.mul(row, tokens);
  return b.convert(memref::LoadOp::create(b, offsets, row), b.getIndexType());
}

Value Kernel::getRowLength(CodeBuilder &b, Value row) const {
  if (!offsets)
    return tokens;
  Value begin = getRowBegin(b, row);
  return b.sub(getRowBegin(b, b.add(row, 1)), begin);
}

void Kernel::emitZeroSlack(CodeBuilder &b, Value first, Value step) const {
  for (Value buffer : rt::KernelOp(op).getZeroSlack()) {
    // The results of attention need not be equally wide.
    OpFoldResult width =
        schedule == Schedule::Attention
            ? b.div(b.product(memref::getMixedSizes(b, b.getLoc(), buffer)),
                    b.max(tokens, 1))
            : b.product(getColumns());
    Value flat = flattenBuffer(b, buffer);
    Value zero = b.constant(getElementTypeOrSelf(buffer), 0);
    TokenRange before = {b.index(0), getRowBegin(b, b.index(0))};
    TokenRange after = {getRowBegin(b, rows), tokens};
    for (TokenRange slack : {before, after})
      b.loop(b.add(b.mul(slack.first, width), first), b.mul(slack.last, width),
             step, [&](Value i) { memref::StoreOp::create(b, zero, flat, i); });
  }
}

//===----------------------------------------------------------------------===//
// RowCode
//===----------------------------------------------------------------------===//

RowCode::RowCode(CodeBuilder &b, const Kernel &kernel, Value row,
                 Operation *end)
    : kernel(kernel) {
  Block &body = kernel.op->getRegion(0).front();
  mapping.map(body.getArgument(0), row);
  for (Operation &op : body) {
    if (&op == end)
      break;
    // Schedules keep accumulators where they see fit.
    if (!isa<memref::AllocaOp, linalg::FillOp, linalg::GenericOp>(op))
      b.clone(op, mapping);
  }
}

OpFoldResult RowCode::lookupSize(OpFoldResult size) const {
  auto value = dyn_cast<Value>(size);
  return value ? lookup(value) : size;
}

TokenRange RowCode::clip(CodeBuilder &b, const Stage &stage,
                         TokenRange tokens) const {
  OpFoldResult size = lookupSize(stage.loopSizes.front());
  return {tokens.first, b.max(tokens.first, b.min(tokens.last, size))};
}

LogicalResult
jagged::lowerKernels(Operation *root, VectorTarget target,
                     function_ref<void(CodeBuilder &, const Kernel &)> lower) {
  WalkResult result = root->walk([&](rt::KernelOp op) -> WalkResult {
    FailureOr<Kernel> kernel = Kernel::analyze(op, target);
    if (failed(kernel))
      return failure();
    CodeBuilder b(op.getLoc(), OpBuilder(op));
    lower(b, *kernel);
    op.erase();
    return success();
  });
  // Each copy of a prologue computes more than its user needs.
  root->walk([](func::FuncOp function) {
    if (isEntry(function))
      removeRedundantOps(function);
  });
  return failure(result.wasInterrupted());
}
