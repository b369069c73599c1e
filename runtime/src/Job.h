// The tasks of one kernel, and how threads divide them.

#ifndef JAGGED_RUNTIME_JOB_H
#define JAGGED_RUNTIME_JOB_H

#include "jagged/runtime.h"

#include <algorithm>
#include <atomic>
#include <vector>

namespace jagged::runtime {

/// Each thread starts on the same share of every job, so it finds in its cache
/// what it left in the kernel before. Then it helps with the other shares.
class Job {
public:
  Job(int64_t count, jagged_task_body_t body, void *captures, int numThreads)
      : body(body), captures(captures),
        shares(std::min<int64_t>(numThreads, count)) {
    auto numShares = static_cast<int64_t>(shares.size());
    int64_t first = 0;
    for (Share &share : shares) {
      share.next = first;
      share.end = first += (count - first) / numShares--;
    }
  }

  /// Returns when no task is left to start. Any number of threads may call it.
  void work() {
    static std::atomic<size_t> numThreadsSeen = 0;
    static thread_local const size_t home = numThreadsSeen++;
    for (size_t i = 0; i < shares.size(); ++i)
      drain(shares[(home + i) % shares.size()]);
  }

private:
  /// On a cache line of its own.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  /// Takes ever smaller ranges, so that all threads finish together.
  void drain(Share &share) const {
    for (int64_t first = share.next; first < share.end;) {
      int64_t last = first + std::max<int64_t>((share.end - first) / 4, 1);
      if (share.next.compare_exchange_weak(first, last)) {
        body(captures, first, last);
        first = share.next;
      }
    }
  }

  jagged_task_body_t body;
  void *captures;
  std::vector<Share> shares;
};

} // namespace jagged::runtime

#endif // JAGGED_RUNTIME_JOB_H
