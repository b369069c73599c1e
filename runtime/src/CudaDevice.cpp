#include "Device.h"
#include "Error.h"
#include "jagged/cuda_driver.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <mutex>
#include <pthread.h>
#include <vector>

namespace jagged::runtime {
namespace {

/// Owns an object of the driver's.
using Handle = std::unique_ptr<void, std::function<void(void *)>>;

uint64_t toAddress(const void *data) { return std::bit_cast<uint64_t>(data); }

/// Whether a process that had opened a GPU made this one by `fork`. Neither the
/// driver's threads nor its mapped memory are here then.
bool isForkedChild = false;

void requireNoFork() {
  [[maybe_unused]] static const int handler =
      pthread_atfork(nullptr, nullptr, [] { isForkedChild = true; });
  if (isForkedChild)
    throw Error(JAGGED_UNAVAILABLE,
                "a child of fork cannot use a GPU once its parent has; start "
                "it by 'spawn', or keep its data on the CPU");
}

/// The driver, and the primary context of one GPU.
class Context {
public:
  Context(const jagged_cuda_driver_t &driver, int32_t ordinal)
      : driver(driver) {
    requireNoFork();
    if (int result = driver.cuInit(0))
      throw Error(JAGGED_UNAVAILABLE, "no usable GPU: ", describe(result));
    if (int result = driver.cuDeviceGet(&device, ordinal))
      throw Error(JAGGED_UNAVAILABLE, "no GPU ", ordinal, ": ",
                  describe(result));
    check(driver.cuDevicePrimaryCtxRetain(&handle, device), "open the GPU");
  }
  Context(const Context &) = delete;
  ~Context() {
    if (!isForkedChild)
      driver.cuDevicePrimaryCtxRelease(device);
  }

  std::string describe(int result) const {
    const char *text = nullptr;
    driver.cuGetErrorString(result, &text);
    return concat(text ? text : "unknown error", " (CUDA error ", result, ")");
  }

  template <typename... Parts>
  void check(int result, const Parts &...action) const {
    if (result == JAGGED_CUDA_SUCCESS)
      return;
    requireNoFork();
    throw Error(result == JAGGED_CUDA_ERROR_OUT_OF_MEMORY ? JAGGED_OUT_OF_MEMORY
                                                          : JAGGED_DEVICE_ERROR,
                "cannot ", action..., ": ", describe(result));
  }

  /// Calls the driver in this context, and restores the thread's own.
  template <typename Function, typename... Arguments>
  int call(Function jagged_cuda_driver_t::*function,
           Arguments... arguments) const noexcept {
    if (isForkedChild)
      return JAGGED_CUDA_ERROR_NOT_INITIALIZED;
    if (int result = driver.cuCtxPushCurrent(handle))
      return result;
    int result = (driver.*function)(arguments...);
    void *popped = nullptr;
    driver.cuCtxPopCurrent(&popped);
    return result;
  }

  Handle own(void *object,
             int (*jagged_cuda_driver_t::*destroy)(void *)) const {
    return {object, [this, destroy](void *object) { call(destroy, object); }};
  }

  const jagged_cuda_driver_t driver;
  int device = 0;

private:
  void *handle = nullptr;
};

using Driver = jagged_cuda_driver_t;

/// The fault records that the device's entries write to host memory.
class Mailboxes {
public:
  void add(const jagged_entry_t &entry, int64_t *record) {
    std::lock_guard lock(mutex);
    mailboxes.push_back({&entry, record});
  }

  /// Keeps a fault that nobody has seen yet.
  void remove(int64_t *record) noexcept {
    if (isForkedChild)
      return;
    std::lock_guard lock(mutex);
    toStatus([&] { collect(); });
    std::erase_if(mailboxes,
                  [&](const Mailbox &box) { return box.record == record; });
  }

  std::optional<LateFault> take() {
    requireNoFork();
    std::lock_guard lock(mutex);
    collect();
    if (faults.empty())
      return std::nullopt;
    LateFault fault = std::move(faults.front());
    faults.erase(faults.begin());
    return fault;
  }

private:
  struct Mailbox {
    const jagged_entry_t *entry;
    int64_t *record;
  };

  void collect() {
    for (auto [entry, record] : mailboxes) {
      std::atomic_ref site(record[0]);
      if (int64_t number = site.load()) {
        faults.push_back(
            {entry->name,
             formatFault(entry->fault_messages[number - 1], record + 1)});
        site.store(0);
      }
    }
  }

  std::mutex mutex;
  std::vector<Mailbox> mailboxes;
  std::vector<LateFault> faults;
};

class CudaKernels final : public Kernels {
public:
  CudaKernels(const Context &context, Mailboxes &mailboxes,
              const jagged_entry_t &entry)
      : context(context), mailboxes(mailboxes), entry(entry),
        kernels(entry.num_kernels) {
    if (!kernels.empty())
      loadModule();
    for (size_t i = 0; i < kernels.size(); ++i)
      context.check(context.call(&Driver::cuModuleGetFunction,
                                 &kernels[i].handle, module.get(),
                                 entry.kernel_names[i]),
                    "find kernel ", entry.kernel_names[i]);
    createMailbox();
  }

  ~CudaKernels() override {
    // A running kernel needs its code, and may yet write to the mailbox.
    context.call(&Driver::cuCtxSynchronize);
    mailboxes.remove(static_cast<int64_t *>(mailbox.get()));
  }

  void launch(jagged_stream_t stream, int32_t index, int64_t blocks,
              int32_t threads, int32_t dynamicSharedBytes,
              void **parameters) override {
    constexpr int64_t kMaxBlocks = std::numeric_limits<int32_t>::max();
    Kernel &kernel = kernels.at(index);
    const char *name = entry.kernel_names[index];
    if (blocks < 0 || blocks > kMaxBlocks)
      throw Error(JAGGED_INVALID_ARGUMENT, "cannot launch ", name, " on ",
                  blocks, " blocks: a grid holds at most ", kMaxBlocks);
    if (dynamicSharedBytes > kernel.allowedSharedBytes)
      allowSharedMemory(kernel, name, dynamicSharedBytes);
    context.check(context.call(&Driver::cuLaunchKernel, kernel.handle, blocks,
                               1, 1, threads, 1, 1, dynamicSharedBytes, stream,
                               parameters, nullptr),
                  "launch ", name);
  }

  void encodeTensorMap(void *map, const void *data, int64_t pitch,
                       int32_t rows) override {
    if (!context.driver.cuTensorMapEncodeTiled)
      throw Error(JAGGED_UNAVAILABLE, "the CUDA driver is too old for TMA; "
                                      "install one for CUDA 12 or later");
    constexpr uint64_t kChunks = JAGGED_TENSOR_MAP_CHUNKS;
    const uint32_t box[] = {64, uint32_t(rows), 1, 1}, steps[] = {1, 1, 1, 1};
    const uint64_t sizes[] = {box[0], box[1], kChunks, 1024};
    const uint64_t strides[] = {2 * uint64_t(pitch), 16, 16 * kChunks};
    uint64_t base = toAddress(data) - 2 * sizes[0] - strides[0] * sizes[1];
    context.check(context.call(&Driver::cuTensorMapEncodeTiled, map,
                               JAGGED_CU_TENSOR_MAP_DATA_TYPE_UINT16, 4,
                               std::bit_cast<void *>(base), sizes, strides, box,
                               steps, JAGGED_CU_TENSOR_MAP_INTERLEAVE_NONE,
                               JAGGED_CU_TENSOR_MAP_SWIZZLE_128B,
                               JAGGED_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                               JAGGED_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                  "describe a tensor with rows of ", pitch, " elements to TMA");
  }

  int64_t *getMailbox() override {
    return std::bit_cast<int64_t *>(mailboxAddress);
  }

private:
  struct Kernel {
    void *handle = nullptr;
    std::atomic<int32_t> allowedSharedBytes = 0;
  };

  void loadModule() {
    char log[2048] = "";
    int options[] = {JAGGED_CU_JIT_ERROR_LOG_BUFFER,
                     JAGGED_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, std::bit_cast<void *>(sizeof log - 1)};
    void *handle = nullptr;
    int result = context.call(&Driver::cuModuleLoadDataEx, &handle,
                              entry.device_code, 2, options, values);
    std::string details = *log ? concat(" (", log, ")") : "";
    if (result == JAGGED_CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
      throw Error(JAGGED_UNAVAILABLE,
                  "the CUDA driver is too old for the PTX of @", entry.name,
                  details, "; install a newer one, or compile for sm_80");
    context.check(result, "load the kernels of @", entry.name, details);
    module = context.own(handle, &Driver::cuModuleUnload);
  }

  void createMailbox() {
    void *host = nullptr;
    context.check(context.call(&Driver::cuMemHostAlloc, &host,
                               JAGGED_FAULT_RECORD_WORDS * sizeof(int64_t),
                               JAGGED_CU_MEMHOSTALLOC_DEVICEMAP),
                  "allocate mapped memory");
    mailbox = context.own(host, &Driver::cuMemFreeHost);
    context.check(context.call(&Driver::cuMemHostGetDevicePointer,
                               &mailboxAddress, host, 0),
                  "map host memory");
    auto *record = static_cast<int64_t *>(host);
    std::fill_n(record, JAGGED_FAULT_RECORD_WORDS, 0);
    mailboxes.add(entry, record);
  }

  /// The limit only grows, so that no thread lowers it under another's launch.
  void allowSharedMemory(Kernel &kernel, const char *name, int32_t bytes) {
    std::lock_guard lock(sharedLimitMutex);
    if (bytes <= kernel.allowedSharedBytes)
      return;
    context.check(
        context.call(&Driver::cuFuncSetAttribute, kernel.handle,
                     JAGGED_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     bytes),
        "give ", name, " ", bytes, " bytes of shared memory");
    kernel.allowedSharedBytes = bytes;
  }

  const Context &context;
  Mailboxes &mailboxes;
  const jagged_entry_t &entry;
  Handle module;
  Handle mailbox;
  uint64_t mailboxAddress = 0;
  std::vector<Kernel> kernels;
  std::mutex sharedLimitMutex;
};

class CudaDevice final : public Device {
public:
  CudaDevice(const Driver &driver, int32_t ordinal) : context(driver, ordinal) {
    char text[256] = "";
    context.check(driver.cuDeviceGetName(text, sizeof text, context.device),
                  "query the GPU's name");
    name = text;
    computeCapability =
        10 * getAttribute(JAGGED_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
        getAttribute(JAGGED_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    numMultiprocessors =
        getAttribute(JAGGED_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    dlpack = {kDLCUDA, ordinal};
    createPool();
  }

  void *allocate(jagged_stream_t stream, size_t bytes) override {
    uint64_t address = 0;
    context.check(context.call(&Driver::cuMemAllocFromPoolAsync, &address,
                               bytes, pool.get(), stream),
                  "allocate ", bytes, " bytes on the GPU");
    return std::bit_cast<void *>(address);
  }

  void free(jagged_stream_t stream, void *data) noexcept override {
    context.call(&Driver::cuMemFreeAsync, toAddress(data), stream);
  }

  void upload(jagged_stream_t stream, void *destination, const void *source,
              size_t bytes) override {
    requireNoCapture(stream);
    if (bytes != 0)
      context.check(context.call(&Driver::cuMemcpyHtoDAsync,
                                 toAddress(destination), source, bytes, stream),
                    "copy to the GPU");
    wait(stream);
  }

  void download(jagged_stream_t stream, void *destination, const void *source,
                size_t bytes) override {
    requireNoCapture(stream);
    if (bytes != 0)
      context.check(context.call(&Driver::cuMemcpyDtoHAsync, destination,
                                 toAddress(source), bytes, stream),
                    "copy from the GPU");
    wait(stream);
  }

  void copy(jagged_stream_t stream, void *destination, const void *source,
            size_t bytes) override {
    if (bytes != 0)
      context.check(context.call(&Driver::cuMemcpyDtoDAsync,
                                 toAddress(destination), toAddress(source),
                                 bytes, stream),
                    "copy on the GPU");
  }

  void zero(jagged_stream_t stream, void *data, size_t bytes) override {
    context.check(context.call(&Driver::cuMemsetD8Async, toAddress(data), 0,
                               bytes, stream),
                  "clear memory on the GPU");
  }

  void wait(jagged_stream_t stream) override {
    requireNoCapture(stream);
    context.check(context.call(&Driver::cuStreamSynchronize, stream),
                  "finish the GPU's work");
  }

  double measureSeconds(jagged_stream_t stream,
                        const std::function<void()> &work) override {
    requireNoCapture(stream);
    Handle start = createEvent(), end = createEvent();
    record(start, stream);
    work();
    record(end, stream);
    wait(stream);
    float milliseconds = 0;
    context.check(context.call(&Driver::cuEventElapsedTime, &milliseconds,
                               start.get(), end.get()),
                  "read the GPU's clock");
    return milliseconds / 1e3;
  }

  std::unique_ptr<Kernels> load(const jagged_entry_t &entry) override {
    return std::make_unique<CudaKernels>(context, mailboxes, entry);
  }

  std::optional<LateFault> takeLateFault() override { return mailboxes.take(); }

private:
  int getAttribute(int attribute) const {
    int value = 0;
    context.check(
        context.driver.cuDeviceGetAttribute(&value, attribute, context.device),
        "query the GPU");
    return value;
  }

  /// The default pool returns its memory at every synchronisation, and its
  /// settings belong to the application.
  void createPool() {
    jagged_cuda_pool_properties_t properties = {};
    properties.allocation_type = JAGGED_CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location_type = JAGGED_CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location_id = context.device;
    void *handle = nullptr;
    context.check(context.call(&Driver::cuMemPoolCreate, &handle, &properties),
                  "create a memory pool");
    pool = context.own(handle, &Driver::cuMemPoolDestroy);
    uint64_t keptBytes = std::numeric_limits<uint64_t>::max();
    context.check(context.call(&Driver::cuMemPoolSetAttribute, handle,
                               JAGGED_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                               &keptBytes),
                  "configure a memory pool");
  }

  Handle createEvent() const {
    void *event = nullptr;
    context.check(context.call(&Driver::cuEventCreate, &event, 0),
                  "create an event");
    return context.own(event, &Driver::cuEventDestroy);
  }

  void record(const Handle &event, jagged_stream_t stream) const {
    context.check(context.call(&Driver::cuEventRecord, event.get(), stream),
                  "record an event");
  }

  /// Waiting for a stream would invalidate the graph that it is capturing.
  void requireNoCapture(jagged_stream_t stream) const {
    int status = JAGGED_CU_STREAM_CAPTURE_STATUS_NONE;
    context.check(context.call(&Driver::cuStreamIsCapturing, stream, &status),
                  "query the stream");
    if (status != JAGGED_CU_STREAM_CAPTURE_STATUS_NONE)
      throw Error(JAGGED_INVALID_ARGUMENT,
                  "cannot wait for a stream that is capturing a graph; a "
                  "captured program needs a hint for each size that depends "
                  "on data");
  }

  Context context;
  Handle pool;
  Mailboxes mailboxes;
};

} // namespace

std::shared_ptr<Device> createCudaDevice(const jagged_cuda_driver_t &driver,
                                         int32_t ordinal) {
  return std::make_shared<CudaDevice>(driver, ordinal);
}

} // namespace jagged::runtime
