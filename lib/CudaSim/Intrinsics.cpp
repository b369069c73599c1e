#include "Grid.h"
#include "Rewrite.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace mlir::jagged::sim {
using namespace hooks;

// Each function below takes the rest of an intrinsic's name, and returns what
// replaces its call, or null if the simulator does not have it.

static llvm::Value *emitRegister(IRBuilderBase &b, StringRef name) {
  auto read = [&](Register which) { return callHook(b, readRegister, which); };
  auto getLane = [&] {
    return b.CreateAnd(read(Register::Thread), kWarpSize - 1);
  };
  if (name == "warpsize")
    return b.getInt32(kWarpSize);
  if (name == "laneid")
    return getLane();
  if (name == "lanemask.lt")
    return b.CreateSub(b.CreateShl(b.getInt32(1), getLane()), b.getInt32(1));
  auto [family, axis] = name.split('.');
  auto which = StringSwitch<std::optional<Register>>(family)
                   .Case("tid", Register::Thread)
                   .Case("ctaid", Register::Block)
                   .Case("ntid", Register::NumThreads)
                   .Case("nctaid", Register::NumBlocks)
                   .Default(std::nullopt);
  if (!which)
    return nullptr;
  return axis == "x" ? read(*which) : b.getInt32(family.starts_with("n"));
}

static llvm::Value *emitBarrier(IRBuilderBase &b, StringRef name,
                                CallInst &call) {
  auto *id = dyn_cast<ConstantInt>(call.getArgOperand(0));
  if (!id || !id->isZero() || !name.consume_back(".aligned.all"))
    return nullptr;
  if (name == "sync")
    return callHook(b, barrier, false);
  llvm::Value *predicate = call.getArgOperand(1);
  if (name == "red.popc")
    return callHook(b, barrier, predicate);
  if (name == "red.or")
    return b.CreateIsNotNull(callHook(b, barrier, predicate));
  if (name == "red.and")
    return b.CreateIsNull(callHook(b, barrier, b.CreateNot(predicate)));
  return nullptr;
}

static llvm::Value *emitShuffle(IRBuilderBase &b, StringRef name,
                                CallInst &call) {
  Shuffle mode = StringSwitch<Shuffle>(name.split('.').first)
                     .Case("up", Shuffle::Up)
                     .Case("down", Shuffle::Down)
                     .Case("bfly", Shuffle::Butterfly)
                     .Default(Shuffle::Index);
  llvm::Value *offered = call.getArgOperand(1);
  llvm::Value *packed =
      callHook(b, hooks::shuffle, mode, call.getArgOperand(0), offered,
               call.getArgOperand(2), call.getArgOperand(3));
  llvm::Value *received = b.CreateBitCast(b.CreateTrunc(packed, b.getInt32Ty()),
                                          offered->getType());
  if (!call.getType()->isStructTy())
    return received;
  return b.CreateInsertValue(
      b.CreateInsertValue(PoisonValue::get(call.getType()), received, 0),
      b.CreateIsNotNull(b.CreateLShr(packed, 32)), 1);
}

static llvm::Value *emitVote(IRBuilderBase &b, StringRef name, CallInst &call) {
  auto vote = [&](llvm::Value *predicate) {
    return callHook(b, ballot, call.getArgOperand(0), predicate);
  };
  if (name == "ballot.sync")
    return vote(call.getArgOperand(1));
  if (name == "any.sync")
    return b.CreateIsNotNull(vote(call.getArgOperand(1)));
  if (name == "all.sync")
    return b.CreateIsNull(vote(b.CreateNot(call.getArgOperand(1))));
  return nullptr;
}

static llvm::Value *emitAsyncCopy(IRBuilderBase &b, StringRef name,
                                  CallInst &call) {
  if (name == "commit.group")
    return callHook(b, commitCopies);
  if (name == "wait.group")
    return callHook(b, awaitCopies, call.getArgOperand(0));
  if (name == "wait.all") {
    callHook(b, commitCopies);
    return callHook(b, awaitCopies, 0);
  }
  uint32_t bytes = 0;
  if (!(name.consume_front("ca.shared.global.") ||
        name.consume_front("cg.shared.global.")) ||
      name.consumeInteger(10, bytes))
    return nullptr;
  return callHook(b, copyAsync, call.getArgOperand(0), call.getArgOperand(1),
                  bytes,
                  name == ".s" ? call.getArgOperand(2) : b.getInt32(bytes));
}

/// The first operand goes to the high half.
static llvm::Value *emitRoundedPair(IRBuilderBase &b, CallInst &call) {
  llvm::Value *pair = PoisonValue::get(call.getType());
  for (uint64_t half : {0, 1})
    pair =
        b.CreateInsertElement(pair,
                              b.CreateFPTrunc(call.getArgOperand(1 - half),
                                              call.getType()->getScalarType()),
                              half);
  return pair;
}

static llvm::Value *emitIntrinsic(IRBuilderBase &b, StringRef name,
                                  CallInst &call) {
  if (name.consume_front("read.ptx.sreg."))
    return emitRegister(b, name);
  if (name.consume_front("barrier.cta."))
    return emitBarrier(b, name, call);
  if (name.consume_front("shfl.sync."))
    return emitShuffle(b, name, call);
  if (name.consume_front("vote."))
    return emitVote(b, name, call);
  if (name.consume_front("cp.async."))
    return emitAsyncCopy(b, name, call);
  if (name == "ff2bf16x2.rn" || name == "ff2f16x2.rn")
    return emitRoundedPair(b, call);
  if (name == "bar.warp.sync")
    return callHook(b, ballot, call.getArgOperand(0), false);
  // Threads take turns, so all of them see memory in one order.
  // They also have all the registers that they want.
  if (name.starts_with("membar.") || name == "nanosleep" ||
      name.starts_with("setmaxnreg."))
    return b.CreateIntrinsic(Intrinsic::donothing, {});
  return nullptr;
}

static llvm::Error replaceCall(CallInst &call) {
  if (call.isInlineAsm())
    return createStringError("cannot simulate inline PTX in " +
                             call.getFunction()->getName());
  Function *callee = call.getCalledFunction();
  if (!callee)
    return llvm::Error::success();
  StringRef name = callee->getName();
  bool isNvvm = name.starts_with("llvm.nvvm.");
  if (!callee->isDeclaration() || (callee->isIntrinsic() && !isNvvm))
    return llvm::Error::success();

  IRBuilder<> b(&call);
  llvm::Value *replacement = nullptr;
  if (void *function = findMathFunction(name))
    replacement =
        b.CreateCall(call.getFunctionType(), getHostPointer(b, function),
                     SmallVector<llvm::Value *>(call.args()));
  else if (isNvvm && callee->getIntrinsicID() != Intrinsic::not_intrinsic)
    replacement = emitIntrinsic(b, name.drop_front(strlen("llvm.nvvm.")), call);
  if (!replacement)
    return createStringError("cannot simulate the call of " + name + " in " +
                             call.getFunction()->getName());
  if (!call.getType()->isVoidTy())
    call.replaceAllUsesWith(replacement);
  call.eraseFromParent();
  return llvm::Error::success();
}

llvm::Error replaceDeviceCalls(llvm::Module &module) {
  for (Function &function : module) {
    SmallVector<CallInst *> calls;
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction))
        calls.push_back(call);
    AllocaInst *words = nullptr;
    for (CallInst *call : calls)
      if (!replaceTileInstruction(*call, words))
        if (llvm::Error error = replaceCall(*call))
          return error;
  }
  return llvm::Error::success();
}

} // namespace mlir::jagged::sim
