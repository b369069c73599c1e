#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Conversion/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "jagged/codegen_abi.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_LOWERFAULTSPASS
#include "JaggedDialect/Conversion/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

/// The grid of the kernel that reports a fault. It is small because it nearly
/// always has nothing to do.
constexpr int64_t reportBlocks = 32;
constexpr int64_t reportThreads = 256;

static MemRefType getRecordType(Builder &b) {
  return MemRefType::get({JAGGED_FAULT_RECORD_WORDS}, b.getI64Type());
}

static Value createIndex(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

static Value loadWord(ImplicitLocOpBuilder &b, Value record, int64_t word) {
  return memref::LoadOp::create(b, record, createIndex(b, word));
}

static void storeWord(ImplicitLocOpBuilder &b, Value value, Value record,
                      int64_t word) {
  memref::StoreOp::create(b, value, record, createIndex(b, word));
}

static Value compareWithZero(ImplicitLocOpBuilder &b,
                             arith::CmpIPredicate predicate, Value value) {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(value.getType()));
  return arith::CmpIOp::create(b, predicate, value, zero);
}

/// Creates an `scf.if` and moves the builder into it.
static void enterIf(ImplicitLocOpBuilder &b, Value condition) {
  b.setInsertionPointToStart(
      scf::IfOp::create(b, condition, /*withElseRegion=*/false).thenBlock());
}

static bool canFault(Operation *op) {
  return anyNested(op, [](Operation *nested) {
    return isa<rt::FailOp>(nested) &&
           (nested->getParentOfType<gpu::LaunchOp>() ||
            nested->getParentOfType<scf::ForallOp>());
  });
}

/// Makes the kernel do nothing once the record is set.
static void skipAfterFault(gpu::LaunchOp launch, Value record) {
  Block &body = launch.getBody().front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), &body);
  Value site = loadWord(b, record, 0);
  if (canFault(launch)) {
    // Another block may set the record between two threads' loads. They must
    // agree, or some would wait at a barrier for others that have left.
    Value seen = arith::ExtUIOp::create(
        b, b.getI32Type(), compareWithZero(b, arith::CmpIPredicate::ne, site));
    site = NVVM::BarrierOp::create(b, b.getI32Type(), /*barrierId=*/Value(),
                                   /*numberOfThreads=*/Value(),
                                   b.getAttr<NVVM::BarrierReductionAttr>(
                                       NVVM::BarrierReduction::OR),
                                   seen)
               .getRes();
  }
  auto guard =
      scf::IfOp::create(b, compareWithZero(b, arith::CmpIPredicate::eq, site),
                        /*withElseRegion=*/false);
  guard.thenBlock()->getOperations().splice(
      guard.thenBlock()->begin(), body.getOperations(),
      std::next(guard->getIterator()), body.getTerminator()->getIterator());
}

/// Guards the launches that may follow a fault. Returns whether one may still
/// be unreported when the entry returns.
static bool guardLaunches(func::FuncOp entry, Value record) {
  bool mayBeSet = false;
  for (Operation &op : entry.front()) {
    bool faults = canFault(&op);
    // In host control flow, a kernel may follow any other, itself included.
    if (mayBeSet || (faults && !isa<gpu::LaunchOp>(op)))
      op.walk([&](gpu::LaunchOp launch) { skipAfterFault(launch, record); });
    mayBeSet = (mayBeSet || faults) && !isa<rt::ReadOp>(op);
  }
  return mayBeSet;
}

static void fillWithOnes(ImplicitLocOpBuilder b, Value buffer, Value first,
                         Value step) {
  auto type = cast<MemRefType>(buffer.getType());
  Value size = createIndex(b, 1);
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    size = b.createOrFold<arith::MulIOp>(
        size, b.createOrFold<memref::DimOp>(buffer, dim));
  Type element = type.getElementType();
  Value flat = memref::ReinterpretCastOp::create(
      b, MemRefType::get({ShapedType::kDynamic}, element), buffer,
      b.getIndexAttr(0), ArrayRef<OpFoldResult>{size},
      ArrayRef<OpFoldResult>{b.getIndexAttr(1)});
  Value ones =
      arith::ConstantIntOp::create(b, -1, type.getElementTypeBitWidth());
  if (isa<FloatType>(element))
    ones = arith::BitcastOp::create(b, element, ones);
  auto loop = scf::ForOp::create(b, first, size, step);
  b.setInsertionPointToStart(loop.getBody());
  memref::StoreOp::create(b, ones, flat, loop.getInductionVar());
}

/// Appends the kernel that spoils the results and tells the host.
static void reportFault(func::FuncOp entry, Value record) {
  Operation *terminator = entry.front().getTerminator();
  ImplicitLocOpBuilder b(entry.getLoc(), terminator);
  Value mailbox = rt::FaultMailboxOp::create(b, getRecordType(b));
  Value one = createIndex(b, 1);
  Value blocks = createIndex(b, reportBlocks);
  Value threads = createIndex(b, reportThreads);
  auto launch = gpu::LaunchOp::create(b, blocks, one, one, threads, one, one);
  launch.setFunction("report_fault");
  b.setInsertionPointToStart(&launch.getBody().front());
  b.setInsertionPoint(gpu::TerminatorOp::create(b));

  Value site = loadWord(b, record, 0);
  enterIf(b, compareWithZero(b, arith::CmpIPredicate::ne, site));
  Value thread = arith::AddIOp::create(
      b, arith::MulIOp::create(b, launch.getBlockIds().x, threads),
      launch.getThreadIds().x);
  Value step = createIndex(b, reportBlocks * reportThreads);
  for (Value result : terminator->getOperands())
    if (isa<MemRefType>(result.getType()))
      fillWithOnes(b, result, thread, step);

  enterIf(b, compareWithZero(b, arith::CmpIPredicate::eq, thread));
  for (int64_t word = 1; word < JAGGED_FAULT_RECORD_WORDS; ++word)
    storeWord(b, loadWord(b, record, word), mailbox, word);
  NVVM::MembarOp::create(b, NVVM::MemScopeKind::SYS);
  storeWord(b, site, mailbox, 0);
}

static void recordFault(rt::FailOp op, Value record, int64_t site) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  enterIf(b, rt::ClaimFaultOp::create(b, b.getI1Type(), record, site));
  for (auto [position, value] : llvm::enumerate(op.getValues()))
    storeWord(b, value, record, static_cast<int64_t>(position) + 1);
  op.erase();
}

static LogicalResult lowerFaults(func::FuncOp entry) {
  if (!canFault(entry))
    return success();
  SmallVector<Operation *> kernels = getInlineKernels(entry);
  if (!entry.getBody().hasOneBlock() ||
      !llvm::all_of(kernels, [](Operation *kernel) {
        return kernel->getRegion(0).hasOneBlock();
      }))
    return entry.emitError("expected only structured control flow in an entry");

  // Asking late keeps the request after the host's first checks.
  ImplicitLocOpBuilder b(
      entry.getLoc(),
      entry.front().findAncestorOpInBlock(**llvm::find_if(kernels, canFault)));
  Value record = rt::FaultRecordOp::create(b, getRecordType(b));
  if (isa<gpu::LaunchOp>(kernels.front()) && guardLaunches(entry, record))
    reportFault(entry, record);

  SmallVector<Attribute> messages;
  for (Operation *kernel : kernels)
    kernel->walk([&](rt::FailOp op) {
      // Unrolled copies of a check are one site.
      Attribute message = b.getStringAttr(getLocatedMessage(op));
      if (!llvm::is_contained(messages, message))
        messages.push_back(message);
      recordFault(op, record,
                  llvm::find(messages, message) - messages.begin() + 1);
    });
  entry->setAttr(faultMessagesAttrName, b.getArrayAttr(messages));
  return success();
}

namespace {
struct LowerFaults : jagged::impl::LowerFaultsPassBase<LowerFaults> {
  void runOnOperation() override {
    for (func::FuncOp entry : getEntries(getOperation()))
      if (failed(lowerFaults(entry)))
        return signalPassFailure();
  }
};
} // namespace
