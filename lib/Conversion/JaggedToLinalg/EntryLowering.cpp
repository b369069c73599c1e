// The walk over an entry, and the buffers of its tensors.

#include "EntryLowering.h"

#include "Entries.h"
#include "Epilogues.h"
#include "Faults.h"
#include "JaggedDialect/Conversion/KernelReasons.h"
#include "JaggedDialect/Transforms/Utils/Ops.h"
#include "KernelBuilder.h"
#include "Kernels.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::jagged;

bool jagged::isSummedOverRows(Value tensor) {
  auto scatter = tensor.getDefiningOp<ScatterAddOp>();
  return scatter && scatter->hasAttr(kSummedAttr);
}

Type jagged::getStoredType(Type element) {
  if (element.isIndex())
    return IntegerType::get(element.getContext(), 64);
  return element.isInteger(1) ? IntegerType::get(element.getContext(), 8)
                              : element;
}

MemRefType jagged::getBufferType(ShapedType tensor) {
  return MemRefType::get(tensor.getShape(),
                         getStoredType(tensor.getElementType()));
}

static bool isReshape(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp>(op);
}

static SmallVector<OpOperand *> getReads(Value tensor) {
  return llvm::filter_to_vector(
      llvm::make_pointer_range(tensor.getUses()),
      [](OpOperand *use) { return readsElements(*use); });
}

bool jagged::isCheck(Operation *op) {
  return !touchesTensors(op) && !isMemoryEffectFree(op);
}

bool jagged::hasOwnKernels(Operation *op) {
  return isa_and_present<CumsumOp, LogCumsumExpOp, DecayedCumsumOp,
                         ScatterAddOp, SortOp>(op);
}

Shape Storage::getRaggedSizes() const {
  return llvm::map_to_vector<4>(raggedAxes,
                                [&](unsigned axis) { return shape[axis]; });
}

Shape Storage::getDenseSizes() const {
  Shape dense;
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(raggedAxes, axis))
      dense.push_back(size);
  return dense;
}

Shape Storage::getStrides() const {
  SmallVector<unsigned> order = raggedAxes;
  for (unsigned axis = 0; axis < shape.size(); ++axis)
    if (!llvm::is_contained(raggedAxes, axis))
      order.push_back(axis);
  Shape laidOut = getRaggedSizes(), strides(order.size());
  llvm::append_range(laidOut, getDenseSizes());
  for (auto [axis, stride] :
       llvm::zip_equal(order, jagged::getStrides(laidOut)))
    strides[axis] = stride;
  return strides;
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

Value EntryLowering::allocate(ArrayRef<Size> shape, Type element) {
  auto sizes = llvm::map_to_vector(
      shape, [&](const Size &size) { return evaluate(size); });
  return memref::AllocOp::create(host, sizes, getStoredType(element));
}

/// Allocates with the shape that `tensor` ends up with if it is only reshaped,
/// so that returning it then needs no copy.
Value EntryLowering::allocateFor(Value tensor) {
  Value last = tensor;
  for (auto reads = getReads(last);
       reads.size() == 1 && isReshape(reads[0]->getOwner()) &&
       reads[0]->getOwner()->getBlock() == tensor.getParentBlock();
       reads = getReads(last))
    last = reads[0]->getOwner()->getResult(0);
  // The reshapes' own checks may not have run yet.
  if (!getDefiningMap(last) &&
      getProduct(labels.getShape(last)) == getProduct(labels.getShape(tensor)))
    tensor = last;

  MemRefType type = getBufferType(cast<ShapedType>(tensor.getType()));
  Values dynamicSizes;
  for (auto [declared, size] :
       llvm::zip_equal(type.getShape(), labels.getShape(tensor)))
    if (ShapedType::isDynamic(declared))
      dynamicSizes.push_back(host.index(evaluate(size)));
  Value buffer = memref::AllocOp::create(host, type, dynamicSizes);
  return ownBuffers[tensor] = buffer;
}

StringAttr EntryLowering::getGlobal(DenseElementsAttr elements) {
  StringAttr &name = globals[elements];
  if (name)
    return name;
  MemRefType type = getBufferType(elements.getType());
  if (type.getElementType() != elements.getElementType())
    elements = elements.mapValues(type.getElementType(), [&](const APInt &x) {
      return x.zext(type.getElementTypeBitWidth());
    });
  OpBuilder detached(entry.getContext());
  auto global = memref::GlobalOp::create(
      detached, host.getLoc(), "jagged_constant", host.getStringAttr("private"),
      type, elements, /*constant=*/true, IntegerAttr());
  return name = SymbolTable(entry->getParentOp())
                    .insert(global, entry->getIterator());
}

bool EntryLowering::shouldStore(Value tensor) const {
  if (stored.contains(tensor) || attentionGroups.contains(tensor))
    return true;
  Operation *op = tensor.getDefiningOp();
  if (hasOwnKernels(op) || (op && op->hasAttr(kStoredAttr)))
    return true;
  if (!op || getDefiningMap(tensor) || isa<linalg::FillOp>(op) ||
      op->hasAttr(kInEpilogueAttr))
    return false;
  // A buffer can be reshaped without dividing indices.
  if (isa<tensor::CollapseShapeOp>(op))
    return true;
  return isa<linalg::LinalgOp, GatherOp, tensor::ConcatOp, tensor::GenerateOp,
             tensor::InsertOp, tensor::InsertSliceOp, tensor::PadOp>(op) &&
         getReads(tensor).size() > 1;
}

Storage EntryLowering::layOut(Value tensor) {
  Storage storage{{}, labels.getShape(tensor)};
  MapRowsOp map = getDefiningMap(tensor);
  if (!map || isSummedOverRows(tensor))
    return storage;
  storage.isPerRow = true;
  for (auto [axis, size] : llvm::enumerate(storage.shape))
    if (labels.isRagged(size))
      storage.raggedAxes.push_back(axis);
  if (!storage.raggedAxes.empty())
    storage.domain = getDomainFor(map, getProduct(storage.getRaggedSizes()));
  return storage;
}

Shape EntryLowering::getBufferShape(Value tensor, const Storage &layout) const {
  Shape whole = layout.getDenseSizes();
  if (layout.isPerRow)
    whole.insert(whole.begin(),
                 layout.raggedAxes.empty()
                     ? getDomain(getDefiningMap(tensor).getRows()).rows
                     : layout.domain.tokens);
  return whole;
}

static void explainStore(rt::KernelOp kernel, Value tensor) {
  if (getDefiningMap(tensor))
    addReason(kernel, "stores a value of the body that does not fit the "
                      "schedule of the kernel that reads it");
  else if (getReads(tensor).size() > 1)
    addReason(kernel, "stores a value that several ops read");
}

Storage EntryLowering::materialize(Value tensor) {
  if (attentionGroups.contains(tensor))
    lowerAttention(tensor);
  if (auto known = stored.find(tensor); known != stored.end())
    return known->second;
  Storage storage = layOut(tensor);
  MapRowsOp map = getDefiningMap(tensor);
  Operation *op = tensor.getDefiningOp();
  if (!map && isReshape(op)) {
    Storage source = materialize(op->getOperand(0));
    return stored[tensor] = {source.buffer, storage.shape, source.base};
  }
  if (auto sort = dyn_cast_if_present<SortOp>(op)) {
    auto [keys, order] = emitSortKernels(*this, sort, storage);
    (stored[sort.getSorted()] = storage).buffer = keys;
    (stored[sort.getOrder()] = storage).buffer = order;
    return stored.at(tensor);
  }
  storage.buffer = map ? allocate(getBufferShape(tensor, storage),
                                  getElementTypeOrSelf(tensor))
                       : allocateFor(tensor);
  if (auto scatter = dyn_cast_if_present<ScatterAddOp>(op))
    emitScatterKernels(*this, scatter, storage);
  else if (hasOwnKernels(op))
    emitScanKernel(*this, op, storage);
  else
    explainStore(emitStoreKernel(*this, map, tensor, storage), tensor);
  return stored[tensor] = storage;
}

Domain EntryLowering::getDomainFor(MapRowsOp map, const Size &size) {
  if (Value partition = labels.findBoundingPartition(map, size))
    return getDomain(partition);
  for (const auto &[measured, domain] : measuredDomains)
    if (measured == size)
      return domain;
  Domain domain = emitMeasureKernels(*this, map, size);
  measuredDomains.emplace_back(size, domain);
  return domain;
}

Value EntryLowering::getResultBuffer(Value result) {
  if (!isa<TensorType>(result.getType()))
    return storeScalar(result);
  materialize(result);
  // An argument, or a tensor that is returned twice, is copied.
  if (!ownBuffers.contains(result))
    emitStoreKernel(*this, {}, result,
                    {allocateFor(result), labels.getShape(result)});
  Value buffer = ownBuffers.at(result);
  ownBuffers.erase(result);
  return buffer;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// Whether `check` reads a tensor that the body computes, which is safe only
/// after the checks before it have passed.
static bool readsComputedTensor(Operation *check) {
  BackwardSliceOptions options;
  options.omitBlockArguments = true;
  options.omitUsesFromAbove = false;
  options.filter = [&](Operation *op) {
    return op->getBlock() == check->getBlock() && !isa<tensor::DimOp>(op);
  };
  SetVector<Operation *> slice;
  (void)getBackwardSlice(check, &slice, options);
  return llvm::any_of(slice, [](Operation *op) {
    return llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
  });
}

/// Whether `op` checks its elements, and nothing would ask for them.
static bool isUnreadCheck(Operation *op) {
  return isa<linalg::LinalgOp>(op) && !isMemoryEffectFree(op) &&
         llvm::all_of(op->getResults(),
                      [](Value result) { return getReads(result).empty(); });
}

bool EntryLowering::endsLongChain(Operation *op) {
  constexpr unsigned kMaxDepth = 200;
  unsigned depth = 0;
  op->walk([&](Operation *nested) {
    for (OpOperand &use : nested->getOpOperands())
      if (readsElements(use) && !isStored(use.get()))
        depth = std::max(depth, depths.lookup(use.get()));
  });
  for (Value result : op->getResults())
    depths[result] = depth + 1;
  return depth >= kMaxDepth &&
         llvm::all_of(op->getResults(), [&](Value result) {
           return isa<TensorType>(result.getType()) && !tiled.contains(result);
         });
}

void EntryLowering::checkRows(MapRowsOp map) {
  std::optional<KernelBuilder> kernel;
  for (Operation &op : *map.getBody()) {
    if (endsLongChain(&op) || isUnreadCheck(&op)) {
      kernel.reset();
      for (Value result : op.getResults())
        materialize(result);
    }
    if (!isCheck(&op))
      continue;
    if (!kernel || readsComputedTensor(&op)) {
      kernel.reset();
      kernel.emplace(*this, op.getLoc(), rt::Schedule::General,
                     Domain{getDomain(map.getRows()).rows, 1}, map);
      addReason(kernel->op, "checks a condition for each row");
    }
    kernel->emitScalarOp(&op);
  }
}

void EntryLowering::lowerMap(MapRowsOp map) {
  Values needed;
  for (auto [value, yielded] :
       llvm::zip_equal(map.getResults(), map.getYieldedValues()))
    if (!getReads(value).empty())
      needed.push_back(yielded);
  size_t numTiled = tiled.size();
  findAttention(map, needed);
  // Attention has its own plan for what lies between its products.
  if (tiled.size() == numTiled)
    for (Operation &op : *map.getBody())
      markEpilogue(&op, labels);
  checkRows(map);
  struct Pending {
    Value yielded;
    Storage part;
    bool hasSlack;
  };
  SmallVector<Pending, 0> pending;
  Values redirected;
  for (auto [value, result, yielded] : llvm::zip_equal(
           map.getResults(), map.getRowResults(), map.getYieldedValues())) {
    if (getReads(value).empty() || result.kind == RowKind::Summed)
      continue;
    Storage whole{allocateFor(value), labels.getShape(value)}, part = whole;
    part.isPerRow = true;
    if (result.partition) {
      part.shape[0] = labels.getShape(yielded)[0];
      part.raggedAxes = {0};
      part.domain = getDomain(result.partition);
    } else {
      part.shape.erase(part.shape.begin());
    }
    stored[value] = whole;
    bool hasSlack = result.partition && !hasNoSlack(result.partition);
    if (Value root = redirectAttention(yielded, part, hasSlack))
      redirected.push_back(root);
    else
      pending.push_back({yielded, part, hasSlack});
  }
  for (Value root : redirected)
    materialize(root);
  for (const auto &[yielded, part, hasSlack] : pending) {
    if (attentionGroups.contains(yielded))
      materialize(yielded);
    rt::KernelOp kernel = emitStoreKernel(*this, map, yielded, part);
    if (hasSlack)
      kernel.getZeroSlackMutable().append(part.buffer);
  }
  for (auto [value, yielded] :
       llvm::zip_equal(map.getResults(), map.getYieldedValues()))
    if (!getReads(value).empty() && !isStored(value))
      stored.insert({value, materialize(yielded)});
}

void EntryLowering::lowerPartition(PartitionOp op) {
  Size extent = labels.resolve(Size::extent(op));
  for (auto [value, domain] : partitions) {
    auto earlier = value.getDefiningOp<PartitionOp>();
    if (earlier.getBounds() == op.getBounds() && domain.tokens == extent &&
        earlier.getProperties() == op.getProperties()) {
      partitions[op] = domain;
      return;
    }
  }
  Domain domain = emitPartitionKernel(*this, op);
  partitions[op] = domain;
}

void EntryLowering::lowerCheck(Operation *check) {
  auto require = dyn_cast<RequireOp>(check);
  if (!require || getSourceOfOperands(check) == Source::Unavailable) {
    KernelBuilder kernel(*this, check->getLoc(), rt::Schedule::General, {1, 1});
    addReason(kernel.op, "checks a condition that depends on data");
    kernel.emitScalarOp(check);
    return;
  }
  Values operands = llvm::map_to_vector(
      check->getOperands(), [&](Value operand) { return hostScalar(operand); });
  host.setLoc(check->getLoc());
  emitFailUnless(host, operands.front(), require.getMessage(),
                 ArrayRef(operands).drop_front());
}

void EntryLowering::lowerOp(Operation *op) {
  host.setLoc(op->getLoc());
  markEpilogue(op, labels);
  if (auto map = dyn_cast<MapRowsOp>(op)) {
    lowerMap(map);
  } else if (auto partition = dyn_cast<PartitionOp>(op)) {
    lowerPartition(partition);
  } else if (isHostControlFlow(op)) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      lowerFor(loop);
    else
      lowerIf(cast<scf::IfOp>(op));
  } else if (isCheck(op)) {
    lowerCheck(op);
  } else if (isa<func::ReturnOp>(op)) {
    func::ReturnOp::create(
        host, llvm::map_to_vector(op->getOperands(), [&](Value result) {
          return getResultBuffer(result);
        }));
  } else if (endsLongChain(op) || isUnreadCheck(op)) {
    for (Value result : op->getResults())
      materialize(result);
  }
}

//===----------------------------------------------------------------------===//
// The function
//===----------------------------------------------------------------------===//

void EntryLowering::convertArguments(Block &source, Block &target) {
  for (BlockArgument argument : source.getArguments()) {
    auto tensor = dyn_cast<TensorType>(argument.getType());
    Value converted = target.addArgument(
        tensor ? getBufferType(tensor) : argument.getType(), argument.getLoc());
    if (tensor)
      stored[argument] = {converted, labels.getShape(argument)};
    else
      hostScalars.map(argument, converted);
  }
}

void EntryLowering::run() {
  Block &source = entry.front();
  Block &target = *host.createBlock(&entry.getBody(), entry.getBody().end());
  convertArguments(source, target);

  // A call with bad shapes fails before any work starts.
  SmallVector<Operation *> rest;
  for (Operation &op : source) {
    if (isa<RequireOp>(op) && getSourceOfOperands(&op) == Source::Arguments)
      lowerCheck(&op);
    else
      rest.push_back(&op);
  }
  for (Operation *op : rest)
    lowerOp(op);

  source.dropAllDefinedValueUses();
  source.erase();
  entry.setType(host.getFunctionType(
      target.getArgumentTypes(), target.getTerminator()->getOperandTypes()));
}
