#include "ThreadPool.h"

#include "Error.h"
#include "Job.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <string_view>
#include <thread>

namespace jagged::runtime {
namespace {

constexpr int kMaxThreads = 1024;
/// Kernels keep their tiles on the stack.
constexpr size_t kStackBytes = size_t{16} << 20;
/// Covers the gap between two kernels of a call, which a sleep would exceed.
constexpr std::chrono::microseconds kSpinTime{100};

int getThreadCount() {
  if (const char *setting = std::getenv("JAGGED_NUM_THREADS")) {
    std::string_view text = setting;
    int count = 0;
    if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() ||
        count < 1 || count > kMaxThreads)
      throw Error(JAGGED_INVALID_ARGUMENT,
                  "expected JAGGED_NUM_THREADS to be between 1 and ",
                  kMaxThreads, ", but got '", text, "'");
    return count;
  }
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
    return CPU_COUNT(&cpus);
  return std::clamp<int>(std::thread::hardware_concurrency(), 1, kMaxThreads);
}

void awaitChange(const std::atomic<uint32_t> &value, uint32_t old) {
  auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (value == old && std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  value.wait(old);
}

class ThreadPool {
public:
  void run(int64_t count, jagged_task_body_t body, void *captures) {
    std::unique_lock lock(inUse, std::try_to_lock);
    if (!lock || numThreads == 1)
      return body(captures, 0, count);
    std::call_once(started, [&] { startWorkers(); });

    Job job(count, body, captures, numThreads);
    openJob = &job;
    ++generation;
    generation.notify_all();
    job.work();
    // A worker that wakes late finds no job, so nobody waits for it.
    openJob = nullptr;
    while (uint32_t working = numWorking)
      awaitChange(numWorking, working);
  }

private:
  void startWorkers() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    // Where the system refuses a thread, the others take its tasks.
    pthread_t thread;
    for (int i = 1; i < numThreads; ++i)
      pthread_create(
          &thread, &attributes,
          [](void *pool) -> void * {
            static_cast<ThreadPool *>(pool)->serve();
          },
          this);
    pthread_attr_destroy(&attributes);
  }

  [[noreturn]] void serve() {
    for (uint32_t seen = 0;;) {
      awaitChange(generation, seen);
      seen = generation;
      ++numWorking;
      if (Job *job = openJob)
        job->work();
      if (--numWorking == 0)
        numWorking.notify_one();
    }
  }

  const int numThreads = getThreadCount();
  std::mutex inUse;
  std::once_flag started;
  std::atomic<Job *> openJob = nullptr;
  std::atomic<uint32_t> generation = 0;
  std::atomic<uint32_t> numWorking = 0;
};

/// Never destroyed, as its threads last as long as the process.
std::atomic<ThreadPool *> processPool = nullptr;

/// A child of `fork` has none of the pool's threads, so it starts its own.
[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { processPool = nullptr; });

ThreadPool &getPool() {
  ThreadPool *pool = processPool;
  if (pool)
    return *pool;
  auto created = std::make_unique<ThreadPool>();
  if (processPool.compare_exchange_strong(pool, created.get()))
    return *created.release();
  return *pool;
}

} // namespace

void parallelFor(int64_t count, jagged_task_body_t body, void *captures) {
  if (count <= 0)
    return;
  ThreadPool &pool = getPool();
  if (count == 1)
    return body(captures, 0, 1);
  pool.run(count, body, captures);
}

} // namespace jagged::runtime
