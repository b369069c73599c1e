#include "RuntimeCalls.h"

#include "JaggedDialect/Conversion/Entries.h"
#include "JaggedDialect/Dialect/Tile/Tile.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "jagged/codegen_abi.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"

using namespace mlir;
using namespace mlir::jagged;

namespace {
/// Emits code at the rewriter's position in an entry's `run` function.
class CallBuilder {
public:
  CallBuilder(ConversionPatternRewriter &b, Location loc)
      : pointer(b.getType<LLVM::LLVMPointerType>()), b(b), loc(loc),
        run(cast<LLVM::LLVMFuncOp>(b.getInsertionBlock()->getParentOp())) {}

  Value i32(int64_t value) {
    return LLVM::ConstantOp::create(b, loc, b.getI32Type(), value);
  }

  Value i64(int64_t value) {
    return LLVM::ConstantOp::create(b, loc, b.getI64Type(), value);
  }

  /// Calls a runtime function with the call's state and `arguments`.
  Value call(StringRef name, Type result, ValueRange arguments) {
    SmallVector<Value> operands = {run.getArgument(0)};
    llvm::append_range(operands, arguments);
    auto callee = SymbolTable::lookupNearestSymbolFrom<LLVM::LLVMFuncOp>(
        run, b.getStringAttr(name));
    if (!callee)
      callee = defineStub(
          name, LLVM::LLVMFunctionType::get(
                    result, llvm::to_vector(ValueRange(operands).getTypes())));
    return LLVM::CallOp::create(b, loc, callee, operands).getResult();
  }

  /// Ends the call if the function returns null.
  Value callForPointer(StringRef name, ValueRange arguments) {
    Value result = call(name, pointer, arguments);
    returnIf(LLVM::ICmpOp::create(b, loc, LLVM::ICmpPredicate::eq, result,
                                  LLVM::ZeroOp::create(b, loc, pointer)));
    return result;
  }

  /// Ends the call if the function returns other than 0.
  void callForStatus(StringRef name, ValueRange arguments) {
    Value status = call(name, b.getI32Type(), arguments);
    returnIf(
        LLVM::ICmpOp::create(b, loc, LLVM::ICmpPredicate::ne, status, i32(0)));
  }

  void returnIf(Value condition) {
    Block *current = b.getInsertionBlock();
    Block *rest = b.splitBlock(current, b.getInsertionPoint());
    Block *exit = b.createBlock(rest);
    LLVM::ReturnOp::create(b, loc, ValueRange());
    b.setInsertionPointToEnd(current);
    LLVM::CondBrOp::create(b, loc, condition, exit, rest);
    b.setInsertionPointToStart(rest);
  }

  /// Stack space that a loop around this position does not repeat.
  Value allocate(Type type, unsigned alignment = 0) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&run.front());
    return LLVM::AllocaOp::create(b, loc, pointer, type, i32(1), alignment);
  }

  Type getStructOf(ValueRange fields) {
    return LLVM::LLVMStructType::getLiteral(b.getContext(),
                                            llvm::to_vector(fields.getTypes()));
  }

  /// Returns the address of a struct of `fields` on the stack.
  Value spill(ValueRange fields) {
    Type type = getStructOf(fields);
    Value address = allocate(type);
    for (auto [position, field] : llvm::enumerate(fields))
      LLVM::StoreOp::create(b, loc, field, getField(address, type, position));
    return address;
  }

  Value getField(Value address, Type type, size_t position) {
    return LLVM::GEPOp::create(
        b, loc, pointer, type, address,
        ArrayRef<LLVM::GEPArg>{0, static_cast<int32_t>(position)});
  }

  const Type pointer;

private:
  /// Defines `name` to call its namesake in the call's table of functions.
  LLVM::LLVMFuncOp defineStub(StringRef name, LLVM::LLVMFunctionType type) {
#define NAME(function) #function,
    static constexpr StringRef names[] = {JAGGED_RT_FUNCTIONS(NAME)};
#undef NAME
    assert(llvm::is_contained(names, name) && "not a runtime function");
    auto position = static_cast<int32_t>(llvm::find(names, name) - names);

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(run);
    auto stub =
        LLVM::LLVMFuncOp::create(b, loc, name, type, LLVM::Linkage::Internal);
    b.setInsertionPointToStart(stub.addEntryBlock(b));
    Value table = LLVM::LoadOp::create(b, loc, pointer, stub.getArgument(0));
    Value slot = LLVM::GEPOp::create(b, loc, pointer, pointer, table,
                                     ArrayRef<LLVM::GEPArg>{position});
    SmallVector<Value> operands = {LLVM::LoadOp::create(b, loc, pointer, slot)};
    llvm::append_range(operands, stub.getArguments());
    LLVM::ReturnOp::create(
        b, loc, LLVM::CallOp::create(b, loc, type, operands).getResults());
    return stub;
  }

  ConversionPatternRewriter &b;
  Location loc;
  LLVM::LLVMFuncOp run;
};

template <typename Op>
struct HostPattern : ConvertOpToLLVMPattern<Op> {
  HostPattern(const LLVMTypeConverter &converter, DescriptorBuilder &descriptor)
      : ConvertOpToLLVMPattern<Op>(converter, /*benefit=*/2),
        descriptor(descriptor) {}

  /// The memref of contiguous data at the address that `getData` makes of the
  /// memref's shape.
  Value createMemRef(ConversionPatternRewriter &b, Location loc,
                     MemRefType type, ValueRange dynamicSizes,
                     function_ref<Value(ValueRange)> getData) const {
    SmallVector<Value> sizes;
    SmallVector<Value> strides;
    Value numElements;
    this->getMemRefDescriptorSizes(loc, type, dynamicSizes, b, sizes, strides,
                                   numElements, /*sizeInBytes=*/false);
    Value data = getData(sizes);
    return this->createMemRefDescriptor(loc, type, data, data, sizes, strides,
                                        b);
  }

  /// A kernel takes each of its buffers as one pointer.
  SmallVector<Value> getKernelArguments(ConversionPatternRewriter &b,
                                        Location loc, ValueRange original,
                                        ValueRange converted) const {
    return this->getTypeConverter()->promoteOperands(
        loc, original, converted, b, /*useBarePtrCallConv=*/true);
  }

  DescriptorBuilder &descriptor;
};

struct RunLowering : HostPattern<func::FuncOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(func::FuncOp op, OpAdaptor,
                                ConversionPatternRewriter &b) const override {
    if (!isEntry(op))
      return failure();
    FailureOr<Block *> body =
        b.convertRegionTypes(&op.getBody(), *getTypeConverter());
    if (failed(body))
      return failure();
    Location loc = op.getLoc();
    auto run = LLVM::LLVMFuncOp::create(
        b, loc, descriptor.getRunName(),
        LLVM::LLVMFunctionType::get(getVoidType(), getPtrType()),
        LLVM::Linkage::Internal);
    b.createBlock(&run.getBody(), {}, getPtrType(), loc);
    SmallVector<Value> arguments;
    for (auto [index, type] : llvm::enumerate(op.getArgumentTypes()))
      arguments.push_back(
          getArgument(b, loc, static_cast<int64_t>(index), type));
    LLVM::BrOp::create(b, loc, arguments, *body);
    b.inlineRegionBefore(op.getBody(), run.getBody(), run.end());
    b.eraseOp(op);
    return success();
  }

  Value getArgument(ConversionPatternRewriter &b, Location loc, int64_t index,
                    Type type) const {
    CallBuilder runtime(b, loc);
    Value data = runtime.call("jagged_rt_argument_data", runtime.pointer,
                              runtime.i32(index));
    if (type.isInteger(1)) {
      Value byte = LLVM::LoadOp::create(b, loc, b.getI8Type(), data);
      return LLVM::ICmpOp::create(b, loc, LLVM::ICmpPredicate::ne, byte,
                                  LLVM::ZeroOp::create(b, loc, b.getI8Type()));
    }
    auto memref = dyn_cast<MemRefType>(type);
    if (!memref)
      return LLVM::LoadOp::create(b, loc, typeConverter->convertType(type),
                                  data);

    Value shape = runtime.call("jagged_rt_argument_shape", runtime.pointer,
                               runtime.i32(index));
    SmallVector<Value> sizes;
    for (int32_t dim = 0; dim < memref.getRank(); ++dim)
      if (memref.isDynamicDim(dim))
        sizes.push_back(LLVM::LoadOp::create(
            b, loc, b.getI64Type(),
            LLVM::GEPOp::create(b, loc, runtime.pointer, b.getI64Type(), shape,
                                ArrayRef<LLVM::GEPArg>{dim})));
    return createMemRef(b, loc, memref, sizes,
                        [&](ValueRange) { return data; });
  }
};

/// The runtime has had the results since it allocated them.
struct ReturnLowering : HostPattern<func::ReturnOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(func::ReturnOp op, OpAdaptor,
                                ConversionPatternRewriter &b) const override {
    b.replaceOpWithNewOp<LLVM::ReturnOp>(op, ValueRange());
    return success();
  }
};

struct FailLowering : HostPattern<rt::FailOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(rt::FailOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &b) const override {
    if (op->getParentOfType<LLVM::LLVMFuncOp>().getName() !=
        descriptor.getRunName())
      return b.notifyMatchFailure(op, "--jagged-lower-faults has not run");
    CallBuilder runtime(b, op.getLoc());
    SmallVector<Value> arguments = {
        descriptor.createString(b, getLocatedMessage(op))};
    llvm::append_range(arguments, adaptor.getValues());
    arguments.resize(JAGGED_FAULT_RECORD_WORDS, runtime.i64(0));
    runtime.call("jagged_rt_fail", getVoidType(), arguments);
    runtime.returnIf(
        LLVM::ConstantOp::create(b, op.getLoc(), b.getBoolAttr(true)));
    b.eraseOp(op);
    return success();
  }
};

struct ReadLowering : HostPattern<rt::ReadOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(rt::ReadOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &b) const override {
    Location loc = op.getLoc();
    CallBuilder runtime(b, loc);
    Type type = typeConverter->convertType(op.getType());
    Value slot = runtime.allocate(type);
    Value source =
        MemRefDescriptor(adaptor.getSource())
            .bufferPtr(b, loc, *getTypeConverter(), op.getSource().getType());
    runtime.callForStatus("jagged_rt_read",
                          {slot, source, getSizeInBytes(loc, op.getType(), b)});
    b.replaceOpWithNewOp<LLVM::LoadOp>(op, type, slot);
    return success();
  }
};

struct ResultLowering : HostPattern<rt::ResultOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(rt::ResultOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &b) const override {
    CallBuilder runtime(b, op.getLoc());
    auto allocate = [&](ValueRange shape) {
      return runtime.callForPointer(
          "jagged_rt_allocate_result",
          {runtime.i32(op.getIndex()), runtime.spill(shape)});
    };
    b.replaceOp(op, createMemRef(b, op.getLoc(), op.getType(),
                                 adaptor.getDynamicSizes(), allocate));
    return success();
  }
};

/// An op whose operands are both its result's dynamic sizes and the arguments
/// of the function that gives its address.
template <typename Op>
struct BufferLowering : HostPattern<Op> {
  BufferLowering(const LLVMTypeConverter &converter,
                 DescriptorBuilder &descriptor, StringRef function)
      : HostPattern<Op>(converter, descriptor), function(function) {}

  LogicalResult matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                                ConversionPatternRewriter &b) const override {
    ValueRange operands = adaptor.getOperands();
    if (op.getType().getNumDynamicDims() != operands.size())
      return b.notifyMatchFailure(op, "expected a dynamic size per operand");
    Value data = CallBuilder(b, op.getLoc()).callForPointer(function, operands);
    b.replaceOp(op, this->createMemRef(b, op.getLoc(), op.getType(), operands,
                                       [&](ValueRange) { return data; }));
    return success();
  }

  StringRef function;
};

struct ParallelForLowering : HostPattern<rt::ParallelForOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(rt::ParallelForOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &b) const override {
    Location loc = op.getLoc();
    CallBuilder runtime(b, loc);
    SmallVector<Value> captures =
        getKernelArguments(b, loc, op.getCaptures(), adaptor.getCaptures());
    Value body =
        LLVM::AddressOfOp::create(b, loc, createBody(op, captures, runtime, b));
    runtime.callForStatus("jagged_rt_parallel_for",
                          {adaptor.getCount(), body, runtime.spill(captures)});
    b.eraseOp(op);
    return success();
  }

  /// Creates the function that unpacks the captures and calls the kernel.
  LLVM::LLVMFuncOp createBody(rt::ParallelForOp op, ValueRange captures,
                              CallBuilder &runtime,
                              ConversionPatternRewriter &b) const {
    Location loc = op.getLoc();
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op->getParentOp());
    SmallVector<Type> types = {runtime.pointer, b.getI64Type(), b.getI64Type()};
    auto body = LLVM::LLVMFuncOp::create(
        b, loc, descriptor.createName("tasks"),
        LLVM::LLVMFunctionType::get(getVoidType(), types),
        LLVM::Linkage::Internal);
    b.createBlock(&body.getBody(), {}, types, {loc, loc, loc});
    SmallVector<Value> arguments = {body.getArgument(1), body.getArgument(2)};
    Type structType = runtime.getStructOf(captures);
    for (auto [position, type] : llvm::enumerate(captures.getTypes()))
      arguments.push_back(LLVM::LoadOp::create(
          b, loc, type,
          runtime.getField(body.getArgument(0), structType, position)));
    LLVM::CallOp::create(b, loc, TypeRange(), op.getCalleeAttr(), arguments);
    LLVM::ReturnOp::create(b, loc, ValueRange());
    return body;
  }
};

struct TensorMapLowering : HostPattern<tile::TensorMapOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(tile::TensorMapOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &b) const override {
    Location loc = op.getLoc();
    CallBuilder runtime(b, loc);
    Value map = runtime.allocate(
        LLVM::LLVMArrayType::get(b.getI8Type(), JAGGED_TENSOR_MAP_BYTES),
        JAGGED_TENSOR_MAP_BYTES);
    Value data =
        MemRefDescriptor(adaptor.getBuffer())
            .bufferPtr(b, loc, *getTypeConverter(), op.getBuffer().getType());
    runtime.callForStatus(
        "jagged_rt_tensor_map",
        {map, data, adaptor.getPitch(), runtime.i32(op.getType().getRows())});
    b.replaceOp(op, map);
    return success();
  }
};

struct MultiprocessorsLowering : HostPattern<tile::MultiprocessorsOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(tile::MultiprocessorsOp op, OpAdaptor,
                                ConversionPatternRewriter &b) const override {
    b.replaceOp(op, CallBuilder(b, op.getLoc())
                        .call("jagged_rt_multiprocessors", b.getI64Type(), {}));
    return success();
  }
};

struct LaunchLowering : HostPattern<gpu::LaunchFuncOp> {
  using HostPattern::HostPattern;

  LogicalResult matchAndRewrite(gpu::LaunchFuncOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &b) const override {
    Location loc = op.getLoc();
    CallBuilder runtime(b, loc);
    SmallVector<Value> parameters = getKernelArguments(
        b, loc, op.getKernelOperands(), adaptor.getKernelOperands());
    for (auto [parameter, source] :
         llvm::zip_equal(parameters, op.getKernelOperands()))
      if (!isa<tile::TensorMapType>(source.getType()))
        parameter = runtime.spill(parameter);
    Value sharedBytes = adaptor.getDynamicSharedMemorySize();
    runtime.callForStatus(
        "jagged_rt_launch",
        {runtime.i32(descriptor.getKernelIndex(op.getKernelName())),
         adaptor.getGridSizeX(),
         LLVM::TruncOp::create(b, loc, b.getI32Type(), adaptor.getBlockSizeX()),
         sharedBytes ? sharedBytes : runtime.i32(0),
         runtime.spill(parameters)});
    b.eraseOp(op);
    return success();
  }
};
} // namespace

void jagged::populateRuntimeCallPatterns(const LLVMTypeConverter &converter,
                                         DescriptorBuilder &descriptor,
                                         RewritePatternSet &patterns) {
  patterns.add<RunLowering, ReturnLowering, FailLowering, ReadLowering,
               ResultLowering, ParallelForLowering, TensorMapLowering,
               MultiprocessorsLowering, LaunchLowering>(converter, descriptor);
  patterns.add<BufferLowering<rt::WorkspaceOp>>(converter, descriptor,
                                                "jagged_rt_allocate_workspace");
  patterns.add<BufferLowering<rt::FaultRecordOp>>(converter, descriptor,
                                                  "jagged_rt_fault_record");
  patterns.add<BufferLowering<rt::FaultMailboxOp>>(converter, descriptor,
                                                   "jagged_rt_fault_mailbox");
}
