#include "StagedInputs.h"

#include "Tiles.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

/// Three blocks of this size fit on a multiprocessor of an H100.
static constexpr int64_t kBytesPerThread = 256, kMaxDepth = 32;
static constexpr int64_t kSmallestCopy = 4;

static int64_t getElementBytes(Value buffer) {
  return llvm::divideCeil(getElementTypeOrSelf(buffer).getIntOrFloatBitWidth(),
                          8);
}

/// The loop of `stage` that indexes each axis at `use`, or -1 for index 0.
/// Fails unless that is a read, outside any inner loop, with only such indices.
static FailureOr<SmallVector<int>> getLoops(OpOperand &use,
                                            linalg::GenericOp stage) {
  SmallVector<int> loops;
  if (use.getOwner() == stage && stage.isDpsInput(&use)) {
    for (AffineExpr axis : stage.getMatchingIndexingMap(&use).getResults())
      loops.push_back(cast<AffineDimExpr>(axis).getPosition());
    return loops;
  }
  auto load = dyn_cast<memref::LoadOp>(use.getOwner());
  if (!load)
    return failure();
  for (Operation *op = load->getParentOp(); op != stage; op = op->getParentOp())
    if (!isa<scf::IfOp>(op))
      return failure();
  for (Value index : load.getIndices()) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    if (!loop && !isZeroInteger(index))
      return failure();
    loops.push_back(loop ? static_cast<int>(loop.getDim()) : -1);
  }
  return loops;
}

void StagedInputs::add(memref::ReinterpretCastOp view) {
  std::optional<SmallVector<int>> loops;
  SmallVector<unsigned> readers;
  for (OpOperand &use : view->getUses()) {
    const Stage *stage = llvm::find_if(kernel.stages, [&](const Stage &stage) {
      return stage.op->isAncestor(use.getOwner());
    });
    if (stage == kernel.stages.end())
      return;
    std::optional<SmallVector<int>> own = getLoops(use, stage->op);
    if (!own || (loops && loops != own))
      return;
    loops = own;
    readers.push_back(stage - kernel.stages.begin());
  }
  if (!loops)
    return;

  // Each loop must have an axis to itself, and each column be in the view.
  ArrayRef<OpFoldResult> sizes = kernel.getLastStage().loopSizes;
  Strides strides(sizes.size());
  OpFoldResult length;
  for (auto [loop, size, stride] :
       llvm::zip_equal(*loops, view.getMixedSizes(), view.getMixedStrides())) {
    if (loop < 0
            ? !isOneInteger(size)
            : strides[loop] ||
                  (loop > 0 && !isEqualConstantIntOrValue(size, sizes[loop])))
      return;
    if (loop >= 0)
      strides[loop] = stride;
    if (loop == 0)
      length = size;
  }
  for (auto [size, stride] : llvm::zip_equal(sizes, strides))
    if (!length || (!stride && !isOneInteger(size)))
      return;

  OpFoldResult offset = view.getMixedOffsets()[0];
  int64_t elementBytes = getElementBytes(view);
  int64_t run = getKnownDivisor(
      offset, std::min(columns.width, kVectorBytes / elementBytes));
  for (auto [loop, stride] : llvm::enumerate(strides))
    if (stride && !isOneInteger(sizes[loop]) && loop - 1 != columns.laneColumn)
      run = getKnownDivisor(stride, run);
  if (run * elementBytes < kSmallestCopy)
    return;
  Input *input = llvm::find_if(inputs, [&](const Input &other) {
    return other.buffer == view.getSource() && other.offset == offset &&
           other.strides == strides;
  });
  if (input == inputs.end())
    input = &inputs.emplace_back(Input{view.getSource(), offset, strides, run});
  input->views.push_back(view);
  input->lengths.push_back(length);
  input->readers.append(readers);
}

StagedInputs::StagedInputs(CodeBuilder &b, const Kernel &kernel,
                           const ColumnVectors &columns, const Target &target)
    : b(b), kernel(kernel), columns(columns) {
  // Narrow rows are small enough for the first-level cache.
  if (!kernel.writesTokens() || !target.hasMma || columns.isNarrow())
    return;
  for (auto view : kernel.op->getRegion(0).getOps<memref::ReinterpretCastOp>())
    add(view);
  // Others are left in memory, rather than have too few loads in flight.
  int64_t slotBytes = 0;
  llvm::erase_if(inputs, [&](const Input &input) {
    int64_t bytes = columns.width * getElementBytes(input.buffer);
    bool fits = 2 * (slotBytes + bytes) <= kBytesPerThread;
    slotBytes += fits ? bytes : 0;
    return !fits;
  });
  if (slotBytes != 0)
    depth = std::min(kBytesPerThread / slotBytes, kMaxDepth);
}

bool StagedInputs::areReadBy(unsigned stage) const {
  return llvm::any_of(inputs, [&](const Input &input) {
    return llvm::is_contained(input.readers, stage);
  });
}

void StagedInputs::allocate(Launch &launch) {
  if (inputs.empty())
    return;
  thread = launch.thread;
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  auto getType = [&](int64_t size, Type element) {
    return MemRefType::get({size}, element, MemRefLayoutAttrInterface(), space);
  };
  Value memory = gpu::DynamicSharedMemoryOp::create(
      b, getType(ShapedType::kDynamic, b.getI8Type()));
  int64_t size = depth * kThreads * columns.width, bytes = 0;
  for (Input &input : inputs) {
    input.slots = memref::ViewOp::create(
        b, getType(size, getElementTypeOrSelf(input.buffer)), memory,
        b.index(bytes), ValueRange());
    bytes += size * getElementBytes(input.buffer);
  }
  launch.reserveTiles(bytes);
}

Value StagedInputs::locate(Value slot) const {
  return b.mul(b.add(b.mul(slot, kThreads), thread), columns.width);
}

static Type getPointerType(CodeBuilder &b, NVVM::NVVMMemorySpace space) {
  return b.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space));
}

static Value getPointer(CodeBuilder &b, Value buffer, Value position,
                        NVVM::NVVMMemorySpace space) {
  Value address =
      b.add(memref::ExtractAlignedPointerAsIndexOp::create(b, buffer),
            b.mul(position, getElementBytes(buffer)));
  return LLVM::IntToPtrOp::create(b, getPointerType(b, space),
                                  b.convert(address, b.getI64Type()));
}

void StagedInputs::copy(const RowCode &row, const Input &input,
                        const Points &points, Value slot) const {
  Value position = b.index(row.lookupSize(input.offset));
  for (auto [index, stride] : llvm::zip_equal(points.loops, input.strides))
    if (stride)
      position = b.add(position, b.mul(index, row.lookupSize(stride)));
  int64_t bytes = input.run * getElementBytes(input.buffer);
  for (int64_t first = 0; first < columns.width; first += input.run) {
    Value target = getPointer(b, input.slots, b.add(locate(slot), first),
                              NVVM::NVVMMemorySpace::Shared);
    Value source = LLVM::AddrSpaceCastOp::create(
        b, getPointerType(b, NVVM::NVVMMemorySpace::Global),
        getPointer(b, row.lookup(input.buffer), b.add(position, first),
                   NVVM::NVVMMemorySpace::Generic));
    // Only whole vectors can go past the first-level cache.
    NVVM::CpAsyncOp::create(b, target, source, bytes,
                            bytes == kVectorBytes
                                ? NVVM::LoadCacheModifierKind::CG
                                : NVVM::LoadCacheModifierKind::CA,
                            Value());
  }
}

void StagedInputs::fill(const RowCode &row, unsigned stage, unsigned firstStage,
                        Value isKept, SlotLoop forEachSlot) const {
  for (const Input &input : inputs) {
    if (!llvm::is_contained(input.readers, stage))
      continue;
    bool wasRead = llvm::any_of(input.readers, [&](unsigned reader) {
      return firstStage <= reader && reader < stage;
    });
    b.when(wasRead ? b.negate(isKept) : Value(), [&] {
      Value length = b.index(0);
      for (OpFoldResult own : input.lengths)
        length = b.max(length, row.lookupSize(own));
      forEachSlot(length, [&](Value slot, const Points &points) {
        copy(row, input, points, slot);
      });
    });
  }
  commitCopies(b);
  awaitCopies(b, 0);
}

/// With strides of 0, every index leads to the slot.
RowCode StagedInputs::redirect(const RowCode &row, Value slot) const {
  RowCode redirected = row;
  for (const Input &input : inputs) {
    for (memref::ReinterpretCastOp view : input.views) {
      int64_t rank = view.getType().getRank();
      SmallVector<OpFoldResult> sizes(rank, b.getIndexAttr(1)),
          strides(rank, b.getIndexAttr(0));
      redirected.mapping.map(
          view.getResult(),
          memref::ReinterpretCastOp::create(
              b, input.slots, OpFoldResult(locate(slot)), sizes, strides)
              .getResult());
    }
  }
  return redirected;
}
