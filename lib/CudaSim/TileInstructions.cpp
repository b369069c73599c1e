// Replaces the instructions of the tensor cores and of TMA, be they inline PTX
// or intrinsics, by hooks that take their results and operands as words.

#include "AsyncProxy.h"
#include "Rewrite.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InlineAsm.h"

using namespace llvm;

namespace mlir::jagged::sim {
namespace {

/// Enough for a wait on all the registers of a thread.
constexpr uint32_t kMaxWords = 256;

using Hook = void (*)(Word *words, uint32_t numWords, uint32_t numResults);

struct Operands {
  /// Null for a word that is only a result.
  SmallVector<llvm::Value *> words;
  /// The word of each result.
  SmallVector<unsigned> results;
};

AsyncProxy &getProxy() { return running::getAsyncProxy(); }

//===----------------------------------------------------------------------===//
// Hooks
//===----------------------------------------------------------------------===//

/// Runs `action` once for the warp. The call's address tells instructions
/// apart.
template <auto action>
void forWarp(Word *words, uint32_t numWords, uint32_t numResults) {
  running::joinWarp(__builtin_return_address(0), words,
                    [&](Lanes lanes) { action(lanes, numWords, numResults); });
}

template <bool transposes>
constexpr Hook kLoadMatrices =
    forWarp<[](Lanes lanes, auto...) { loadMatrices(lanes, transposes); }>;

template <Factors type>
constexpr Hook kMultiply =
    forWarp<[](Lanes lanes, auto...) { multiply(lanes, type); }>;

/// Not always the first lane, as PTX does not promise that.
constexpr Hook kElect = forWarp<[](Lanes lanes, auto...) {
  constexpr uint32_t kLeader = 5;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    lanes[lane][0] = kLeader;
    lanes[lane][1] = lane == kLeader;
  }
}>;

/// The words are the result, the mask of a whole warp, and the value.
constexpr Hook kMatchAny = forWarp<[](Lanes lanes, auto...) {
  for (Word *own : lanes) {
    own[0] = 0;
    for (auto [lane, other] : enumerate(lanes))
      own[0] |= Word{uint32_t(other[2]) == uint32_t(own[2])} << lane;
  }
}>;

template <Factors type>
constexpr Hook kStartProduct =
    forWarp<[](Lanes lanes, uint32_t numWords, uint32_t numSums) {
      getProxy().products.start(lanes, numSums, numWords, type);
    }>;

constexpr Hook kFenceProducts =
    forWarp<[](auto...) { getProxy().products.fence(); }>;
constexpr Hook kCommitProducts =
    forWarp<[](auto...) { getProxy().products.commit(); }>;
constexpr Hook kAwaitProducts =
    forWarp<[](Lanes lanes, uint32_t, uint32_t numSums) {
      getProxy().products.await(lanes, numSums);
    }>;

void move(Word *words, uint32_t, uint32_t) { words[0] = words[1]; }

void fenceProxy(Word *, uint32_t, uint32_t) { getProxy().fence(); }

void initBarrier(Word *words, uint32_t, uint32_t) {
  getProxy().initBarrier(words[0], words[1]);
}

void arrive(Word *words, uint32_t numWords, uint32_t) {
  getProxy().arrive(words[0], numWords > 1 ? words[1] : 0);
}

void tryWait(Word *words, uint32_t, uint32_t) {
  words[0] = getProxy().tryWait(words[1], words[2]);
}

void loadBox(Word *words, uint32_t, uint32_t) {
  int32_t coordinates[TensorMap::kRank];
  std::copy_n(words + 2, TensorMap::kRank, coordinates);
  getProxy().startLoad(words[0], *std::bit_cast<TensorMap *>(words[1]),
                       coordinates, words[2 + TensorMap::kRank]);
}

} // namespace

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

static Hook findIntrinsicHook(StringRef name) {
  if (!name.consume_front("llvm.nvvm."))
    return nullptr;
  return StringSwitch<Hook>(name)
      .Case("ldmatrix.sync.aligned.m8n8.x4.b16.p3", kLoadMatrices<false>)
      .Case("ldmatrix.sync.aligned.m8n8.x4.trans.b16.p3", kLoadMatrices<true>)
      .Case("mma.m16n8k16.row.col.bf16", kMultiply<Factors::Bf16>)
      .Case("mma.m16n8k16.row.col.f32.f32", kMultiply<Factors::F16>)
      .Case("mma.m16n8k8.row.col.tf32", kMultiply<Factors::Tf32>)
      .Case("elect.sync", kElect)
      .Case("match.any.sync.i32", kMatchAny)
      .Case("fence.proxy.async.shared_cta", fenceProxy)
      .Default(nullptr);
}

static Hook findPtxHook(StringRef opcode, const Operands &operands) {
  size_t numResults = operands.results.size();
  size_t numOthers = operands.words.size() - numResults;
  auto ifTakes = [&](size_t count, Hook hook) {
    return numOthers == count ? hook : nullptr;
  };
  if (opcode.consume_front("wgmma.mma_async.sync.aligned.m64n" +
                           std::to_string(2 * numResults) + "k16.f32."))
    return numOthers != 7 && numOthers != 9 ? nullptr
           : opcode == "bf16.bf16"          ? kStartProduct<Factors::Bf16>
           : opcode == "f16.f16"            ? kStartProduct<Factors::F16>
                                            : nullptr;
  return StringSwitch<Hook>(opcode)
      .Case("wgmma.fence.sync.aligned", ifTakes(0, kFenceProducts))
      .Case("wgmma.commit_group.sync.aligned", ifTakes(0, kCommitProducts))
      .Case("wgmma.wait_group.sync.aligned", ifTakes(1, kAwaitProducts))
      .Case("mov.b32", ifTakes(1, move))
      .Case("mbarrier.init.shared::cta.b64", ifTakes(2, initBarrier))
      .Case("mbarrier.arrive.shared::cta.b64", ifTakes(1, arrive))
      .Case("mbarrier.arrive.expect_tx.shared::cta.b64", ifTakes(2, arrive))
      .Case("mbarrier.try_wait.parity.shared::cta.b64", ifTakes(2, tryWait))
      .Case("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::"
            "complete_tx::bytes",
            ifTakes(7, loadBox))
      .Default(nullptr);
}

static unsigned countResults(CallInst &call) {
  llvm::Type *type = call.getType();
  return type->isStructTy() ? type->getStructNumElements() : !type->isVoidTy();
}

/// The operands are those of the text, then the results that it does not name.
static Hook parsePtx(CallInst &call, Operands &operands) {
  auto &ptx = *cast<InlineAsm>(call.getCalledOperand());
  SmallVector<StringRef> tokens;
  SplitString(ptx.getAsmString(), tokens, " ,;[]{}");
  if (tokens.empty())
    return nullptr;
  unsigned numResults = countResults(call);
  InlineAsm::ConstraintInfoVector constraints = ptx.ParseConstraints();
  constexpr unsigned kUnnamed = ~0U;
  operands.results.assign(numResults, kUnnamed);
  auto add = [&](unsigned number) {
    int input = static_cast<int>(number);
    if (number < numResults) {
      operands.results[number] = operands.words.size();
      input = constraints[number].MatchingInput;
    }
    operands.words.push_back(
        input < 0 ? nullptr : call.getArgOperand(input - numResults));
  };

  for (StringRef token : drop_begin(tokens)) {
    if (token == "_")
      continue;
    unsigned number = 0;
    bool isRegister = token.consume_front("$");
    if (token.getAsInteger(10, number) ||
        (isRegister && number >= numResults + call.arg_size()))
      return nullptr;
    if (isRegister)
      add(number);
    else
      operands.words.push_back(
          ConstantInt::get(llvm::Type::getInt64Ty(call.getContext()), number));
  }
  for (unsigned number = 0; number < numResults; ++number)
    if (operands.results[number] == kUnnamed)
      add(number);
  return findPtxHook(tokens.front(), operands);
}

static Hook parse(CallInst &call, Operands &operands) {
  if (call.isInlineAsm())
    return parsePtx(call, operands);
  operands.results = to_vector(seq(countResults(call)));
  operands.words.resize(operands.results.size());
  append_range(operands.words, call.args());
  return findIntrinsicHook(call.getCalledOperand()->getName());
}

bool replaceTileInstruction(CallInst &call, AllocaInst *&words) {
  Operands operands;
  Hook hook = parse(call, operands);
  bool hasFields = call.getType()->isStructTy();
  if (!hook || operands.words.size() > kMaxWords ||
      (hasFields && !all_of(call.users(), IsaPred<ExtractValueInst>)))
    return false;

  IRBuilder<> b(&call.getFunction()->front().front());
  if (!words)
    words = b.CreateAlloca(b.getInt64Ty(), b.getInt32(kMaxWords));
  b.SetInsertPoint(&call);
  auto locate = [&](unsigned word) {
    return b.CreateConstGEP1_32(b.getInt64Ty(), words, word);
  };
  for (auto [word, value] : enumerate(operands.words))
    if (value)
      b.CreateStore(value, locate(word));
  callHook(b, hook, words, operands.words.size(), operands.results.size());

  auto replace = [&](Instruction &result, unsigned number) {
    result.replaceAllUsesWith(
        b.CreateLoad(result.getType(), locate(operands.results[number])));
  };
  if (hasFields) {
    for (User *user : make_early_inc_range(call.users())) {
      auto &field = *cast<ExtractValueInst>(user);
      replace(field, field.getIndices().front());
      field.eraseFromParent();
    }
  } else if (!operands.results.empty()) {
    replace(call, 0);
  }
  call.eraseFromParent();
  return true;
}

} // namespace mlir::jagged::sim
