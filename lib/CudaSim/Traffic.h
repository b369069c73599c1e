// Counts what a launch asks of global memory.
//
// A *request* is one instruction of a warp: the nth time that each of its lanes
// gets to one access. Memory answers it in *sectors* of 32 bytes. So if 32
// lanes read adjacent floats, that is 128 bytes in 1 request and 4 sectors, and
// if the floats are far apart, 32 sectors.

#ifndef JAGGED_LIB_CUDASIM_TRAFFIC_H
#define JAGGED_LIB_CUDASIM_TRAFFIC_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::jagged::sim {

class Traffic {
public:
  struct Access {
    const void *site;
    uint32_t block, thread;
    uintptr_t address;
    uint64_t bytes;
    bool isStore;
  };

  void note(const Access &access);
  void finishBlock(uint32_t block);
  /// One line of JSON.
  void print(llvm::raw_ostream &stream, llvm::StringRef kernel) const;

private:
  struct Counts {
    int64_t bytes = 0, requests = 0, sectors = 0;
  };
  /// A site, a warp, and how often a lane has been there before.
  using Request = std::tuple<const void *, uint32_t, uint32_t>;
  struct RunningBlock {
    llvm::DenseMap<std::pair<const void *, uint32_t>, uint32_t> visits;
    llvm::DenseSet<Request> requests;
    llvm::DenseSet<std::pair<Request, uintptr_t>> sectors;
    llvm::DenseSet<uintptr_t> loaded, stored;
  };

  llvm::DenseMap<uint32_t, RunningBlock> running;
  Counts loads, stores;
  /// In sectors, of which a block's cache is taken to fetch each once.
  int64_t footprints = 0, largestFootprint = 0;
};

} // namespace mlir::jagged::sim

#endif // JAGGED_LIB_CUDASIM_TRAFFIC_H
