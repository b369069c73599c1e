#include "Traffic.h"

#include "Grid.h"

#include "llvm/Support/JSON.h"

namespace mlir::jagged::sim {

static constexpr uintptr_t kSectorBytes = 32;

void Traffic::note(const Access &access) {
  RunningBlock &block = running[access.block];
  Counts &counts = access.isStore ? stores : loads;
  Request request = {access.site, access.thread / kWarpSize,
                     block.visits[{access.site, access.thread}]++};
  counts.bytes += static_cast<int64_t>(access.bytes);
  counts.requests += block.requests.insert(request).second;
  for (uintptr_t sector = access.address / kSectorBytes;
       sector * kSectorBytes < access.address + access.bytes; ++sector) {
    counts.sectors += block.sectors.insert({request, sector}).second;
    (access.isStore ? block.stored : block.loaded).insert(sector);
  }
}

void Traffic::finishBlock(uint32_t block) {
  const RunningBlock &finished = running[block];
  int64_t footprint = finished.loaded.size() + finished.stored.size();
  footprints += footprint;
  largestFootprint = std::max(largestFootprint, footprint);
  running.erase(block);
}

void Traffic::print(llvm::raw_ostream &stream, llvm::StringRef kernel) const {
  using llvm::json::Object;
  auto describe = [](const Counts &counts) {
    return Object{{"bytes", counts.bytes},
                  {"requests", counts.requests},
                  {"sectors", counts.sectors}};
  };
  stream << llvm::json::Value(Object{{"kernel", kernel},
                                     {"loads", describe(loads)},
                                     {"stores", describe(stores)},
                                     {"footprints", footprints},
                                     {"largest_footprint", largestFootprint}})
         << '\n';
}

} // namespace mlir::jagged::sim
