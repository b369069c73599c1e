// --jagged-jvp and --jagged-vjp.

#include "Builders.h"
#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "JaggedDialect/Transforms/Attention/Attention.h"
#include "JaggedDialect/Transforms/Autodiff/Autodiff.h"
#include "JaggedDialect/Transforms/Decompose/Decompose.h"
#include "JaggedDialect/Transforms/Passes.h"
#include "JaggedDialect/Transforms/Utils/Functions.h"
#include "Simplify.h"
#include "Split.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::jagged {
#define GEN_PASS_DEF_JVPPASS
#define GEN_PASS_DEF_VJPPASS
#include "JaggedDialect/Transforms/Passes.h.inc"
} // namespace mlir::jagged

using namespace mlir;
using namespace mlir::jagged;

namespace {
/// Extends `body`, which has no terminator, with arguments and with the ops
/// that compute the derivatives that it returns.
using Mode = FailureOr<SmallVector<Value>> (*)(ImplicitLocOpBuilder &b,
                                               Block &body, ValueRange inputs,
                                               ValueRange outputs);

/// The arguments and the results that a derivative relates.
struct Positions {
  SmallVector<int64_t> inputs;
  SmallVector<int64_t> outputs;
};
} // namespace

static bool holdsFloats(Type type) {
  return isa<FloatType, ComplexType>(getElementTypeOrSelf(type));
}

/// Checks the positions among `types` that `option` names.
static LogicalResult checkPositions(func::FuncOp function, StringRef option,
                                    ArrayRef<int64_t> positions, StringRef role,
                                    ArrayRef<Type> types) {
  auto error = [&] { return emitError(function.getLoc()); };
  for (int64_t position : positions) {
    if (position < 0 || position >= std::ssize(types))
      return error() << option << " names " << role << " " << position
                     << ", but @" << function.getName() << " has "
                     << types.size() << " " << role << "s";
    if (llvm::count(positions, position) > 1)
      return error() << option << " names " << role << " " << position
                     << " more than once";
    if (!isDifferentiable(types[position]))
      return error() << "expected " << role << " " << position << " of @"
                     << function.getName() << " to be a float or a ranked "
                     << "tensor of floats, but got " << types[position];
  }
  return success();
}

/// The positions that the options ask for.
static FailureOr<Positions> getPositions(func::FuncOp function,
                                         ArrayRef<int64_t> wrt,
                                         ArrayRef<int64_t> outputs) {
  Positions positions{llvm::to_vector(wrt), llvm::to_vector(outputs)};
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
    if (wrt.empty() && holdsFloats(type))
      positions.inputs.push_back(position);
  for (auto [position, type] : llvm::enumerate(function.getResultTypes()))
    if (outputs.empty() && isDifferentiable(type))
      positions.outputs.push_back(position);
  if (positions.inputs.empty())
    return emitError(function.getLoc(), "@")
           << function.getName() << " has no float argument to differentiate";
  if (failed(checkPositions(function, "wrt", positions.inputs, "argument",
                            function.getArgumentTypes())) ||
      failed(checkPositions(function, "outputs", positions.outputs, "result",
                            function.getResultTypes())))
    return failure();
  return positions;
}

static LogicalResult checkDifferentiable(func::FuncOp function) {
  auto error = [&] {
    return emitError(function.getLoc(), "cannot differentiate @")
           << function.getName();
  };
  if (function.isExternal())
    return error() << ", which has no body";
  if (!isStraightLine(function))
    return error() << ", which has branches";
  for (Type type : function.getResultTypes())
    if (holdsFloats(type) && !isDifferentiable(type))
      return error() << ", which returns " << type;
  return success();
}

/// A named op without a rule is differentiated through its decomposition.
static void decomposeOpsWithoutRules(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    if (!isa<JvpOpInterface>(op))
      (void)decompose(rewriter, op);
  });
}

/// Adds an argument that the caller must give the sizes of `primal`.
static Value addArgumentLike(ImplicitLocOpBuilder &b, Block &body, Value primal,
                             const Twine &name) {
  BlockArgument argument = body.addArgument(primal.getType(), b.getLoc());
  auto type = dyn_cast<RankedTensorType>(primal.getType());
  for (int64_t axis : llvm::seq<int64_t>(type ? type.getRank() : 0)) {
    if (!type.isDynamicDim(axis))
      continue;
    Value expected = getSize(b, primal, axis);
    Value actual = getSize(b, argument, axis);
    std::string message =
        llvm::formatv("expected {0} to have size {1} on axis {2}, but got {1}",
                      name.str(), "{}", axis);
    RequireOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, actual, expected),
        message, ValueRange{expected, actual});
  }
  return argument;
}

static FailureOr<SmallVector<Value>> emitForwardMode(ImplicitLocOpBuilder &b,
                                                     Block &body,
                                                     ValueRange inputs,
                                                     ValueRange outputs) {
  TangentMap tangents;
  b.setInsertionPointToStart(&body);
  for (Value input : inputs)
    tangents.set(input,
                 addArgumentLike(b, body, input,
                                 "argument " + Twine(body.getNumArguments()) +
                                     ", a tangent,"));
  if (failed(linearize(body, outputs, tangents)))
    return failure();
  b.setInsertionPointToEnd(&body);
  return llvm::map_to_vector(
      outputs, [&](Value output) { return tangents.lookupOrZeros(b, output); });
}

template <bool WillSplit>
static FailureOr<SmallVector<Value>>
emitReverseMode(ImplicitLocOpBuilder &b, Block &body, ValueRange inputs,
                ValueRange outputs) {
  TangentMap tangents;
  CotangentMap cotangents;
  b.setInsertionPointToStart(&body);
  for (Value input : inputs) {
    tangents.set(input, createStandIn(b, input));
    cotangents.markLinear(tangents.lookup(input));
  }
  if (failed(linearize(body, outputs, tangents)))
    return failure();

  b.setInsertionPointToEnd(&body);
  SmallVector<Value> linearOutputs;
  SmallVector<Value> seeds;
  for (Value output : outputs) {
    linearOutputs.push_back(tangents.lookup(output));
    // A split will move the cotangents to other positions.
    seeds.push_back(addArgumentLike(
        b, body, output,
        WillSplit
            ? "cotangent " + Twine(seeds.size())
            : "argument " + Twine(body.getNumArguments()) + ", a cotangent,"));
  }
  if (failed(transpose(body, linearOutputs, seeds, cotangents)))
    return failure();
  return llvm::map_to_vector(inputs, [&](Value input) {
    Value gradient = cotangents.lookup(tangents.lookup(input));
    return gradient ? gradient : createZerosLike(b, input);
  });
}

/// Gives the empty function `derivative` its body and type.
static LogicalResult buildDerivative(func::FuncOp derivative,
                                     func::FuncOp function,
                                     const Positions &positions,
                                     SymbolTable &symbols, Mode mode) {
  IRMapping mapping;
  function.getBody().cloneInto(&derivative.getBody(), mapping);
  inlineCalls(derivative, symbols);
  raiseAttention(derivative);
  saveMarkedValues(derivative);
  decomposeOpsWithoutRules(derivative);
  Block &body = derivative.front();
  SmallVector<Value> results(body.getTerminator()->getOperands());
  body.getTerminator()->erase();

  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &body);
  auto inputs =
      llvm::map_to_vector(positions.inputs, [&](int64_t position) -> Value {
        return body.getArgument(position);
      });
  auto outputs = llvm::map_to_vector(
      positions.outputs, [&](int64_t position) { return results[position]; });
  FailureOr<SmallVector<Value>> derivatives = mode(b, body, inputs, outputs);
  if (failed(derivatives))
    return failure();
  llvm::append_range(results, *derivatives);
  func::ReturnOp::create(b, results);
  derivative.setType(
      b.getFunctionType(body.getArgumentTypes(), ValueRange(results)));
  simplifyDerivative(derivative);
  return success();
}

static FailureOr<func::FuncOp> findPrimal(SymbolTable &symbols,
                                          StringRef name) {
  FailureOr<func::FuncOp> function = findFunction(symbols, name);
  if (failed(function) || failed(checkDifferentiable(*function)))
    return failure();
  return function;
}

static FailureOr<func::FuncOp> addDerivative(SymbolTable &symbols,
                                             func::FuncOp function,
                                             ArrayRef<int64_t> wrt,
                                             ArrayRef<int64_t> outputs,
                                             StringRef name, Mode mode) {
  FailureOr<Positions> positions = getPositions(function, wrt, outputs);
  if (failed(positions))
    return failure();
  FailureOr<func::FuncOp> derivative =
      addFunctionAfter(function, name, function.getFunctionType(), symbols);
  if (failed(derivative))
    return failure();
  if (succeeded(
          buildDerivative(*derivative, function, *positions, symbols, mode)))
    return derivative;
  symbols.erase(*derivative);
  return failure();
}

static LogicalResult addForwardAndBackward(SymbolTable &symbols,
                                           func::FuncOp function,
                                           ArrayRef<int64_t> wrt,
                                           ArrayRef<int64_t> outputs,
                                           const std::string &stem) {
  FunctionType type = function.getFunctionType();
  FailureOr<func::FuncOp> forward =
      addDerivative(symbols, function, wrt, outputs, stem + "_forward",
                    emitReverseMode<true>);
  if (failed(forward))
    return failure();
  FailureOr<func::FuncOp> backward =
      addFunctionAfter(*forward, stem + "_backward", type, symbols);
  if (failed(backward)) {
    symbols.erase(*forward);
    return failure();
  }
  splitVjp(*forward, type, *backward);
  return success();
}

namespace {
struct JvpPass : jagged::impl::JvpPassBase<JvpPass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    FailureOr<func::FuncOp> function = findPrimal(symbols, funcName);
    std::string name = newName.empty() ? funcName + "_jvp" : newName.getValue();
    if (failed(function) ||
        failed(addDerivative(symbols, *function, wrt, /*outputs=*/{}, name,
                             emitForwardMode)))
      signalPassFailure();
  }
};

struct VjpPass : jagged::impl::VjpPassBase<VjpPass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    FailureOr<func::FuncOp> function = findPrimal(symbols, funcName);
    if (failed(function) || failed(addFunctions(symbols, *function)))
      signalPassFailure();
  }

  LogicalResult addFunctions(SymbolTable &symbols, func::FuncOp function) {
    if (split)
      return addForwardAndBackward(symbols, function, wrt, outputs,
                                   newName.empty() ? funcName : newName);
    std::string name = newName.empty() ? funcName + "_vjp" : newName.getValue();
    return addDerivative(symbols, function, wrt, outputs, name,
                         emitReverseMode<false>);
  }
};
} // namespace
