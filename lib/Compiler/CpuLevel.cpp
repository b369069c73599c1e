#include "CpuFeatures.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::jagged;

namespace {
struct Level {
  StringLiteral name;
  unsigned vectorBits;
  /// The runtime's Requirements.cpp must know each.
  StringLiteral addedFeatures;
};
} // namespace

constexpr Level levels[] = {
    {"x86-64", 128, ""},
    {"x86-64-v2", 128, "popcnt,sse3,sse4.1,sse4.2,ssse3"},
    {"x86-64-v3", 256, "avx,avx2,bmi,bmi2,f16c,fma,lzcnt,movbe"},
    {"x86-64-v4", 512, "avx512bw,avx512cd,avx512dq,avx512f,avx512vl"},
};

StringRef jagged::stringifyCpuLevel(CpuLevel level) {
  return levels[llvm::to_underlying(level)].name;
}

std::string jagged::getFeatures(CpuLevel level) {
  ArrayRef<Level> added = ArrayRef(levels).slice(1, llvm::to_underlying(level));
  return llvm::join(
      llvm::map_range(added, [](const Level &l) { return l.addedFeatures; }),
      ",");
}

unsigned jagged::getVectorBits(CpuLevel level) {
  return levels[llvm::to_underlying(level)].vectorBits;
}

CpuLevel jagged::getHostCpuLevel() {
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  for (CpuLevel level : {CpuLevel::V4, CpuLevel::V3, CpuLevel::V2}) {
    std::string features = getFeatures(level);
    if (llvm::all_of(llvm::split(features, ','),
                     [&](StringRef name) { return host.lookup(name); }))
      return level;
  }
  return CpuLevel::V1;
}
