#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "Lifetimes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// A GPU's cache line, and two of a CPU's.
constexpr int64_t scratchAlignment = 128;

/// Two sizes up to this can be added and aligned without wrapping.
constexpr int64_t maxBytes = int64_t{1} << 61;

/// The runtime keeps a workspace until the call ends. So a loop asks for a new
/// one only if the last is too small, and then for at least twice as much.
static Value createWorkspace(ImplicitLocOpBuilder &b, Value bytes) {
  auto type = MemRefType::get({ShapedType::kDynamic}, b.getI8Type());
  Operation *outermostLoop = nullptr;
  for (Operation *op = b.getBlock()->getParentOp(); op; op = op->getParentOp())
    if (isa<scf::ForOp>(op))
      outermostLoop = op;
  if (!outermostLoop)
    return rt::WorkspaceOp::create(b, type, bytes);

  ImplicitLocOpBuilder outside(b.getLoc(), b.getContext());
  outside.setInsertionPointToStart(
      &outermostLoop->getParentOfType<func::FuncOp>().front());
  Value last = memref::AllocaOp::create(outside, MemRefType::get({}, type));
  Value lastSize =
      memref::AllocaOp::create(outside, MemRefType::get({}, b.getIndexType()));
  outside.setInsertionPoint(outermostLoop);
  memref::StoreOp::create(outside, arith::ConstantIndexOp::create(outside, -1),
                          lastSize, ValueRange());

  Value size = memref::LoadOp::create(b, lastSize, ValueRange());
  auto isTooSmall = scf::IfOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::slt, size, bytes),
      /*withElseRegion=*/false);
  ImplicitLocOpBuilder grow(b.getLoc(), isTooSmall.getThenBodyBuilder());
  size = arith::MaxSIOp::create(grow, bytes,
                                arith::AddIOp::create(grow, size, size));
  memref::StoreOp::create(grow, rt::WorkspaceOp::create(grow, type, size), last,
                          ValueRange());
  memref::StoreOp::create(grow, size, lastSize, ValueRange());
  return memref::LoadOp::create(b, last, ValueRange());
}

namespace {
/// Lays slots out one after another, in sizes computed at run time.
class WorkspaceLayout {
public:
  explicit WorkspaceLayout(ImplicitLocOpBuilder &b)
      : b(b), end(constant(0)),
        isInvalid(arith::ConstantIntOp::create(b, 0, 1)) {}

  /// Adds room for the largest of `allocs`, and returns its offset in bytes.
  Value append(ArrayRef<memref::AllocOp> allocs) {
    Value bytes = getBytes(allocs.front());
    for (memref::AllocOp alloc : allocs.drop_front())
      bytes = b.createOrFold<arith::MaxUIOp>(bytes, getBytes(alloc));
    Value offset = end;
    end = b.createOrFold<arith::AddIOp>(end, bytes);
    end = b.createOrFold<arith::AddIOp>(end, constant(scratchAlignment - 1));
    end = b.createOrFold<arith::AndIOp>(end, constant(-scratchAlignment));
    requireAtMost(end, maxBytes);
    return toIndex(offset);
  }

  Value allocate() {
    auto check = scf::IfOp::create(b, isInvalid, /*withElseRegion=*/false);
    OpBuilder thenBuilder = check.getThenBodyBuilder();
    rt::FailOp::create(
        thenBuilder, b.getLoc(),
        "the size of an intermediate tensor is negative or too large",
        ValueRange());
    return createWorkspace(b, toIndex(end));
  }

private:
  Value getBytes(memref::AllocOp alloc) {
    Value bytes = constant(
        static_cast<int64_t>(DataLayout::closest(alloc)
                                 .getTypeSize(alloc.getType().getElementType())
                                 .getFixedValue()));
    for (OpFoldResult mixedSize : alloc.getMixedSizes()) {
      Value size = arith::IndexCastOp::create(
          b, b.getI64Type(),
          getValueOrCreateConstantIndexOp(b, b.getLoc(), mixedSize));
      auto product = arith::MulUIExtendedOp::create(b, bytes, size);
      // A negative size is a huge one to the unsigned comparison.
      requireAtMost(size, maxBytes);
      requireAtMost(product.getHigh(), 0);
      bytes = product.getLow();
    }
    requireAtMost(bytes, maxBytes);
    return bytes;
  }

  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 64);
  }

  Value toIndex(Value value) {
    return b.createOrFold<arith::IndexCastOp>(b.getIndexType(), value);
  }

  void requireAtMost(Value value, int64_t limit) {
    isInvalid = b.createOrFold<arith::OrIOp>(
        isInvalid, b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ugt,
                                                 value, constant(limit)));
  }

  ImplicitLocOpBuilder &b;
  Value end;
  Value isInvalid;
};

/// A run of the entry's ops, reordered to: checks and size computations, then
/// allocations, then the work that uses them.
class Stage {
public:
  /// Adds `op`, which follows the stage. Returns false if it belongs to the
  /// next one, as it needs the work's results but must precede allocations.
  bool add(Operation *op);

  /// Allocates the buffers. `next` is the first op after the stage.
  void allocate(Operation *next, ValueRange results);

private:
  bool usesBuffersOrWork(Operation *op) const;

  SmallVector<memref::AllocOp> allocs;
  SmallVector<Operation *> work;
  DenseSet<Operation *> allocsAndWork;
};
} // namespace

/// Whether all that `op` can do is compute values and fail the call.
static bool onlyComputesOrFails(Operation *op) {
  return !anyNested(op, [](Operation *nested) {
    return !isa<rt::FailOp>(nested) &&
           !nested->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
           !isMemoryEffectFree(nested);
  });
}

bool Stage::usesBuffersOrWork(Operation *op) const {
  return anyNested(op, [&](Operation *nested) {
    return llvm::any_of(nested->getOperands(), [&](Value operand) {
      return allocsAndWork.contains(operand.getDefiningOp());
    });
  });
}

bool Stage::add(Operation *op) {
  bool isEarly = !usesBuffersOrWork(op);
  if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
    if (!isEarly)
      return false;
    allocs.push_back(alloc);
  } else if (isEarly && onlyComputesOrFails(op)) {
    if (!work.empty())
      op->moveBefore(work.front());
    return true;
  } else if (anyNested(op, llvm::IsaPred<rt::FailOp, rt::ReadOp>)) {
    return false;
  } else {
    work.push_back(op);
  }
  allocsAndWork.insert(op);
  return true;
}

void Stage::allocate(Operation *next, ValueRange results) {
  ImplicitLocOpBuilder b(next->getParentOp()->getLoc(),
                         work.empty() ? next : work.front());
  auto scratch = llvm::filter_to_vector(allocs, [&](memref::AllocOp alloc) {
    return !llvm::is_contained(results, alloc.getResult());
  });
  if (!scratch.empty()) {
    WorkspaceLayout layout(b);
    DenseMap<Operation *, Value> offsets;
    for (const Slot &slot : shareSlots(scratch)) {
      Value offset = layout.append(slot);
      for (memref::AllocOp alloc : slot)
        offsets[alloc] = offset;
    }
    Value workspace = layout.allocate();
    for (memref::AllocOp alloc : scratch)
      alloc->replaceAllUsesWith(
          memref::ViewOp::create(b, alloc.getLoc(), alloc.getType(), workspace,
                                 offsets.at(alloc), alloc.getDynamicSizes()));
  }
  for (auto [index, result] : llvm::enumerate(results)) {
    auto alloc = result.getDefiningOp<memref::AllocOp>();
    if (alloc && allocsAndWork.contains(alloc))
      alloc->replaceAllUsesWith(rt::ResultOp::create(
          b, alloc.getLoc(), alloc.getType(), index, alloc.getDynamicSizes()));
  }
  for (memref::AllocOp alloc : allocs)
    alloc.erase();
}

static LogicalResult verifyAllocations(func::FuncOp entry) {
  if (!entry.getBody().hasOneBlock())
    return entry.emitError("expected only structured control flow in an entry");
  WalkResult nested = entry.walk([&](memref::AllocOp alloc) -> WalkResult {
    for (Operation *op = alloc->getParentOp(); op != entry;
         op = op->getParentOp())
      if (!isa<scf::IfOp, scf::ForOp>(op))
        return alloc.emitError("expected an entry to allocate outside '")
               << op->getName() << "'";
    if (!alloc.getType().getLayout().isIdentity())
      return alloc.emitError("expected a contiguous buffer, but got ")
             << alloc.getType();
    return success();
  });
  Operation *terminator = entry.front().getTerminator();
  DenseSet<Value> seen;
  for (auto [index, result] : llvm::enumerate(terminator->getOperands()))
    if (!isa_and_present<memref::AllocOp, rt::ResultOp>(
            result.getDefiningOp()) ||
        !seen.insert(result).second)
      return terminator->emitError("expected result ")
             << index << " of an entry to be a 'memref.alloc' of its own";
  return failure(nested.wasInterrupted());
}

/// A size that is asked of a buffer would otherwise wait for its allocation.
static void foldDims(func::FuncOp entry) {
  entry.walk([](memref::DimOp dim) {
    SmallVector<Value> folded;
    if (succeeded(OpBuilder(dim).tryFold(dim, folded)) && !folded.empty()) {
      dim->replaceAllUsesWith(folded);
      dim.erase();
    }
  });
}

static void planBlock(Block &block, ValueRange results) {
  Stage stage;
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    if (stage.add(&op))
      continue;
    stage.allocate(&op, results);
    stage = Stage();
    if (isa<memref::AllocOp>(op))
      stage.add(&op);
  }
  stage.allocate(block.getTerminator(), results);
}

static void planWorkspace(func::FuncOp entry) {
  foldDims(entry);
  // Inner blocks go first: the checks that they gain end a stage outside them.
  SmallVector<Block *> blocks;
  entry.walk([&](Block *block) {
    if (block != &entry.front() && !block->getOps<memref::AllocOp>().empty())
      blocks.push_back(block);
  });
  for (Block *block : blocks)
    planBlock(*block, {});
  planBlock(entry.front(), entry.front().getTerminator()->getOperands());
}

namespace {
struct PlanWorkspace : jagged::impl::PlanWorkspacePassBase<PlanWorkspace> {
  void runOnOperation() override {
    for (func::FuncOp entry : getEntries(getOperation())) {
      if (failed(verifyAllocations(entry)))
        return signalPassFailure();
      planWorkspace(entry);
    }
  }
};
} // namespace
