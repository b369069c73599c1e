// --jagged-vmap.

#include "JaggedDialect/Transforms/Passes.h"
#include "JaggedDialect/Transforms/Utils/Cleanup.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "JaggedDialect/Transforms/Utils/Patterns.h"
#include "Rules.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_VMAPPASS
#include "JaggedDialect/Transforms/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

using Axes = SmallVector<int64_t>;

/// Parses the axes that `option` gives the arguments or results of `function`.
static FailureOr<Axes> parseAxes(func::FuncOp function, StringRef option,
                                 ArrayRef<std::string> words, StringRef role,
                                 ArrayRef<Type> types) {
  auto error = [&] { return emitError(function.getLoc()) << "expected "; };
  if (words.size() != types.size())
    return error() << option << " to have an entry for each of the "
                   << types.size() << " " << role << "s of @"
                   << function.getName() << ", but got " << words.size();
  Axes axes;
  for (auto [position, word, type] : llvm::enumerate(words, types)) {
    int64_t &axis = axes.emplace_back(kShared);
    if (word == "none" || (word == "auto" && role == "result"))
      continue;
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (tensor ? !!tensor.getEncoding() : !type.isIntOrIndexOrFloat())
      return error() << option << " to have 'none' for " << role << " "
                     << position << ", as " << type << " cannot be mapped";
    int64_t last = tensor ? tensor.getRank() : 0;
    if (StringRef(word).getAsInteger(10, axis) || axis < 0 || axis > last)
      return error() << option << " to have 'none' or an axis from 0 to "
                     << last << " for " << role << " " << position
                     << ", but got '" << word << "'";
  }
  return axes;
}

static SmallVector<Type> getStackTypes(ArrayRef<Type> slices,
                                       ArrayRef<int64_t> axes, int64_t count) {
  SmallVector<Type> types;
  for (auto [slice, axis] : llvm::zip_equal(slices, axes))
    types.push_back(getStackType(slice, axis, count));
  return types;
}

/// The number of slices of the first mapped argument, which all must have.
static OpFoldResult countSlices(DenseBuilder &b, Block &body,
                                ArrayRef<int64_t> axes) {
  OpFoldResult count;
  for (auto [argument, axis] : llvm::zip_equal(body.getArguments(), axes)) {
    if (axis == kShared)
      continue;
    OpFoldResult size = b.size(argument, axis);
    if (!count)
      count = size;
    if (size == count)
      continue;
    std::string message = llvm::formatv(
        "expected argument {0} to have {1} slices on axis {2}, as the first "
        "mapped argument has, but got {1}",
        argument.getArgNumber(), "{}", axis);
    RequireOp::create(b, b.eq(size, count), message,
                      ValueRange{b.index(count), b.index(size)});
  }
  return count;
}

/// Tells sizes from those of the arguments, and removes what no result needs.
static void cleanUp(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  populateResolveSizePatterns(patterns);
  linalg::TransposeOp::getCanonicalizationPatterns(patterns, context);
  MapRowsOp::getCanonicalizationPatterns(patterns, context);
  RequireOp::getCanonicalizationPatterns(patterns, context);
  simplifyTensorCode(function, std::move(patterns));
  removeRedundantOps(function);
}

/// Gives the empty function `mapped` the batched body of `slice`. A result
/// whose word in `outWords` is "auto" gets an axis only if it needs one.
static LogicalResult buildBody(func::FuncOp mapped, func::FuncOp slice,
                               ArrayRef<int64_t> inAxes,
                               ArrayRef<int64_t> outAxes,
                               ArrayRef<std::string> outWords, int64_t count) {
  Block &body = *mapped.addEntryBlock();
  DenseBuilder b(mapped.getLoc(), OpBuilder::atBlockEnd(&body));
  Batcher batcher(countSlices(b, body, inAxes));
  if (failed(batcher.batchInto(slice.front(), body, inAxes)))
    return failure();

  Operation *terminator = body.getTerminator();
  b.setInsertionPoint(terminator);
  Axes axes(outAxes);
  for (auto [result, axis, word] :
       llvm::zip_equal(terminator->getOpOperands(), axes, outWords)) {
    if (word == "auto" && batcher.isMapped(result.get()))
      axis = 0;
    if (axis == kShared && batcher.isMapped(result.get()))
      return emitError(terminator->getLoc(), "out-axes has 'none' for result ")
             << result.getOperandNumber() << ", which differs between slices";
    result.set(batcher.getAt(b, result.get(), axis));
  }
  mapped.setType(
      b.getFunctionType(mapped.getArgumentTypes(),
                        getStackTypes(slice.getResultTypes(), axes, count)));
  batcher.eraseSliceCode();
  cleanUp(mapped);
  return success();
}

namespace {
struct VmapPass : jagged::impl::VmapPassBase<VmapPass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    FailureOr<func::FuncOp> function = findMappable(symbols);
    if (failed(function) || failed(addMapped(*function, symbols)))
      signalPassFailure();
  }

private:
  FailureOr<func::FuncOp> findMappable(SymbolTable &symbols);
  LogicalResult addMapped(func::FuncOp function, SymbolTable &symbols);
};
} // namespace

FailureOr<func::FuncOp> VmapPass::findMappable(SymbolTable &symbols) {
  FailureOr<func::FuncOp> function = findFunction(symbols, funcName);
  if (failed(function) || isStraightLine(*function))
    return function;
  return emitError(function->getLoc(), "cannot map @")
         << function->getName() << ", which has "
         << (function->isExternal() ? "no body" : "branches");
}

LogicalResult VmapPass::addMapped(func::FuncOp function, SymbolTable &symbols) {
  FailureOr<Axes> in = parseAxes(function, "in-axes", *inAxes, "argument",
                                 function.getArgumentTypes());
  if (failed(in))
    return failure();
  if (llvm::all_of(*in, [](int64_t axis) { return axis == kShared; }))
    return emitError(function.getLoc(), "in-axes maps no argument of @")
           << function.getName();
  SmallVector<std::string> outWords(*outAxes);
  if (outWords.empty())
    outWords.assign(function.getNumResults(), "0");
  FailureOr<Axes> out = parseAxes(function, "out-axes", outWords, "result",
                                  function.getResultTypes());
  if (failed(out))
    return failure();
  if (size < 0)
    return emitError(function.getLoc(), "expected a positive size, but got ")
           << size.getValue();

  int64_t count = size == 0 ? ShapedType::kDynamic : size.getValue();
  auto type = FunctionType::get(
      &getContext(), getStackTypes(function.getArgumentTypes(), *in, count),
      {});
  std::string name = newName.empty() ? funcName + "_vmap" : newName.getValue();
  FailureOr<func::FuncOp> mapped =
      addFunctionAfter(function, name, type, symbols);
  if (failed(mapped))
    return failure();
  OwningOpRef<func::FuncOp> slice = function.clone();
  inlineCalls(*slice, symbols);
  if (succeeded(buildBody(*mapped, *slice, *in, *out, outWords, count)))
    return success();
  symbols.erase(*mapped);
  return failure();
}
