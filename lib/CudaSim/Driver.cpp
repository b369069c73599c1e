// The driver's functions. All work is finished when its call returns, which is
// one of the orders that streams allow.

#include "JaggedDialect/CudaSim/CudaSim.h"

#include "AsyncProxy.h"
#include "Program.h"
#include "Traffic.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace mlir::jagged::sim {
namespace {

// The limits of compute capability 9.0.
constexpr uint32_t kMaxBlocks = (1U << 31) - 1;
constexpr size_t kDefaultSharedBytes = size_t{48} << 10;
constexpr size_t kMaxSharedBytes = size_t{227} << 10;
constexpr size_t kAllocationAlignment = 256;
/// Few, so that a persistent block gets several works from a small test.
constexpr int kNumMultiprocessors = 3;

using Clock = std::chrono::steady_clock;

struct Gpu {
  std::mutex mutex;
  Memory memory;
  StackPool stacks;
};

Gpu &getGpu() {
  // Never destroyed, as static objects of the program may hold its memory.
  static Gpu *gpu = new Gpu;
  return *gpu;
}

thread_local int contextDepth = 0;
thread_local std::string errorText;

template <typename... Values>
int fail(int result, const char *format, Values &&...values) {
  errorText = llvm::formatv(format, std::forward<Values>(values)...);
  return result;
}

/// Gives `function` the GPU to itself, if the caller has a current context.
template <auto function, typename... Arguments>
int inContext(Arguments... arguments) {
  if (contextDepth == 0)
    return fail(JAGGED_CUDA_ERROR_INVALID_CONTEXT, "no current context");
  std::lock_guard lock(getGpu().mutex);
  return function(arguments...);
}

constexpr auto succeed = [](auto...) -> int { return JAGGED_CUDA_SUCCESS; };

/// For the objects of which there is only one.
constexpr auto getHandle = [](void **handle, auto...) -> int {
  *handle = &getGpu();
  return JAGGED_CUDA_SUCCESS;
};

//===----------------------------------------------------------------------===//
// Device and context
//===----------------------------------------------------------------------===//

int getErrorString(int, const char **text) {
  *text = errorText.c_str();
  return JAGGED_CUDA_SUCCESS;
}

int getDevice(int *device, int ordinal) {
  if (ordinal != 0)
    return fail(JAGGED_CUDA_ERROR_INVALID_DEVICE, "only GPU 0 is simulated");
  *device = 0;
  return JAGGED_CUDA_SUCCESS;
}

int getDeviceName(char *name, int capacity, int) {
  std::snprintf(name, capacity, "simulated GPU");
  return JAGGED_CUDA_SUCCESS;
}

int getDeviceAttribute(int *value, int attribute, int) {
  if (attribute == JAGGED_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    *value = 9;
  else if (attribute == JAGGED_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    *value = 0;
  else if (attribute == JAGGED_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    *value = kNumMultiprocessors;
  else
    return fail(JAGGED_CUDA_ERROR_INVALID_VALUE, "unknown attribute {0}",
                attribute);
  return JAGGED_CUDA_SUCCESS;
}

int pushContext(void *) {
  ++contextDepth;
  return JAGGED_CUDA_SUCCESS;
}

int popContext(void **context) {
  --contextDepth;
  return getHandle(context);
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

int loadModule(void **module, const void *text, unsigned, int *, void **) {
  auto program = compileProgram(static_cast<const char *>(text));
  if (!program)
    return fail(JAGGED_CUDA_ERROR_INVALID_IMAGE, "{0}",
                toString(program.takeError()));
  *module = program->release();
  return JAGGED_CUDA_SUCCESS;
}

int unloadModule(void *module) {
  delete static_cast<Program *>(module);
  return JAGGED_CUDA_SUCCESS;
}

int getKernel(void **kernel, void *module, const char *name) {
  auto &kernels = static_cast<Program *>(module)->kernels;
  if (!kernels.contains(name))
    return fail(JAGGED_CUDA_ERROR_NOT_FOUND, "the module has no such kernel");
  *kernel = &kernels[name];
  return JAGGED_CUDA_SUCCESS;
}

int setKernelAttribute(void *handle, int attribute, int value) {
  auto &kernel = *static_cast<LazyKernel *>(handle);
  if (attribute != JAGGED_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return fail(JAGGED_CUDA_ERROR_INVALID_VALUE, "unknown attribute {0}",
                attribute);
  if (value < 0 || kernel.staticSharedBytes + value > kMaxSharedBytes)
    return fail(JAGGED_CUDA_ERROR_INVALID_VALUE,
                "a block has at most {0} bytes of shared memory",
                kMaxSharedBytes);
  kernel.maxDynamicSharedBytes = value;
  return JAGGED_CUDA_SUCCESS;
}

int appendTraffic(const char *path, const Kernel &kernel,
                  const Traffic &traffic) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error, llvm::sys::fs::OF_Append);
  if (!error) {
    traffic.print(stream, kernel.name);
    stream.flush();
    error = stream.error();
    stream.clear_error();
  }
  if (error)
    return fail(JAGGED_CUDA_ERROR_INVALID_VALUE,
                "can't write to JAGGED_SIM_TRAFFIC, '{0}': {1}", path,
                error.message());
  return JAGGED_CUDA_SUCCESS;
}

int launchKernel(void *handle, unsigned blocks, unsigned blocksY,
                 unsigned blocksZ, unsigned threads, unsigned threadsY,
                 unsigned threadsZ, unsigned sharedBytes, void *,
                 void **parameters, void **) {
  constexpr int kInvalid = JAGGED_CUDA_ERROR_INVALID_VALUE;
  const auto &kernel = *static_cast<LazyKernel *>(handle);
  if (blocksY != 1 || blocksZ != 1 || threadsY != 1 || threadsZ != 1)
    return fail(kInvalid, "only the x axis is simulated");
  if (blocks == 0 || blocks > kMaxBlocks)
    return fail(kInvalid, "expected 1 to {0} blocks, but got {1}", kMaxBlocks,
                blocks);
  if (threads == 0 || threads > kernel.maxThreads)
    return fail(kInvalid, "expected 1 to {0} threads a block, but got {1}",
                kernel.maxThreads, threads);
  size_t maxSharedBytes = kernel.maxDynamicSharedBytes.value_or(
      kDefaultSharedBytes - kernel.staticSharedBytes);
  if (sharedBytes > maxSharedBytes)
    return fail(kInvalid,
                "expected at most {0} bytes of dynamic shared memory, but got "
                "{1}",
                maxSharedBytes, sharedBytes);

  uint64_t seed = 0;
  if (const char *text = std::getenv("JAGGED_SIM_SEED");
      text && llvm::StringRef(text).getAsInteger(10, seed))
    return fail(kInvalid,
                "expected JAGGED_SIM_SEED to be a number, but got '{0}'", text);
  if (llvm::Error error =
          kernel.run ? llvm::Error::success() : kernel.compile())
    return fail(JAGGED_CUDA_ERROR_INVALID_IMAGE, "{0}",
                toString(std::move(error)));
  const char *report = std::getenv("JAGGED_SIM_TRAFFIC");
  Traffic traffic;
  if (llvm::Error error =
          runGrid({kernel, blocks, threads, sharedBytes, parameters, seed,
                   report && *report ? &traffic : nullptr},
                  getGpu().memory, getGpu().stacks))
    return fail(JAGGED_CUDA_ERROR_LAUNCH_FAILED, "{0}",
                toString(std::move(error)));
  return report && *report ? appendTraffic(report, kernel, traffic)
                           : JAGGED_CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

int allocateMapped(void **data, size_t bytes, unsigned) {
  *data = getGpu().memory.allocate(bytes, kAllocationAlignment);
  return *data ? JAGGED_CUDA_SUCCESS
               : fail(JAGGED_CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
}

int getMappedAddress(uint64_t *address, void *data, unsigned) {
  *address = std::bit_cast<uint64_t>(data);
  return JAGGED_CUDA_SUCCESS;
}

int allocate(uint64_t *address, size_t bytes, void *, void *) {
  void *data = nullptr;
  int result = allocateMapped(&data, bytes, 0);
  *address = std::bit_cast<uint64_t>(data);
  return result;
}

int deallocate(uint64_t address, void *) {
  if (!getGpu().memory.free(address))
    return fail(JAGGED_CUDA_ERROR_INVALID_VALUE, "{0:x} is not allocated",
                address);
  return JAGGED_CUDA_SUCCESS;
}

int deallocateMapped(void *data) {
  return deallocate(std::bit_cast<uint64_t>(data), nullptr);
}

int checkRange(uint64_t address, size_t bytes) {
  if (getGpu().memory.contains(address, bytes))
    return JAGGED_CUDA_SUCCESS;
  return fail(JAGGED_CUDA_ERROR_INVALID_VALUE,
              "{0} bytes {1} are out of bounds", bytes,
              getGpu().memory.locate(address));
}

int upload(uint64_t destination, const void *source, size_t bytes, void *) {
  if (int result = checkRange(destination, bytes))
    return result;
  std::memmove(std::bit_cast<void *>(destination), source, bytes);
  return JAGGED_CUDA_SUCCESS;
}

int download(void *destination, uint64_t source, size_t bytes, void *) {
  if (int result = checkRange(source, bytes))
    return result;
  std::memcpy(destination, std::bit_cast<void *>(source), bytes);
  return JAGGED_CUDA_SUCCESS;
}

int copy(uint64_t destination, uint64_t source, size_t bytes, void *stream) {
  if (int result = checkRange(source, bytes))
    return result;
  return upload(destination, std::bit_cast<void *>(source), bytes, stream);
}

int fill(uint64_t destination, unsigned char value, size_t bytes, void *) {
  if (int result = checkRange(destination, bytes))
    return result;
  std::memset(std::bit_cast<void *>(destination), value, bytes);
  return JAGGED_CUDA_SUCCESS;
}

int encodeTensorMap(void *map, int type, uint32_t rank, void *base,
                    const uint64_t *sizes, const uint64_t *strides,
                    const uint32_t *box, const uint32_t *steps, int interleave,
                    int swizzle, int, int fill) {
  constexpr int kInvalid = JAGGED_CUDA_ERROR_INVALID_VALUE;
  if (type != JAGGED_CU_TENSOR_MAP_DATA_TYPE_UINT16 ||
      rank != TensorMap::kRank ||
      interleave != JAGGED_CU_TENSOR_MAP_INTERLEAVE_NONE ||
      swizzle != JAGGED_CU_TENSOR_MAP_SWIZZLE_128B ||
      fill != JAGGED_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || box[0] != 64 ||
      box[2] != 1 || box[3] != 1)
    return fail(kInvalid, "only maps of four axes whose boxes are swizzled "
                          "panels of 16-bit elements are simulated");
  TensorMap encoded = {.base = std::bit_cast<uint64_t>(base),
                       .numLines = box[1]};
  bool isValid = std::bit_cast<uint64_t>(map) % 64 == 0 &&
                 encoded.base % 16 == 0 && box[1] >= 1 && box[1] <= 256;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    uint64_t stride = encoded.strides[axis] = axis ? strides[axis - 1] : 2;
    uint64_t size = encoded.sizes[axis] = sizes[axis];
    isValid &= (axis == 0 || stride % 16 == 0) && stride >> 40 == 0 &&
               (size - 1) >> 32 == 0 && steps[axis] == 1;
  }
  if (!isValid)
    return fail(kInvalid, "a tensor map is outside the limits of TMA");
  *static_cast<TensorMap *>(map) = encoded;
  return JAGGED_CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

int getCaptureStatus(void *, int *status) {
  *status = JAGGED_CU_STREAM_CAPTURE_STATUS_NONE;
  return JAGGED_CUDA_SUCCESS;
}

int createEvent(void **event, unsigned) {
  *event = new Clock::time_point;
  return JAGGED_CUDA_SUCCESS;
}

int destroyEvent(void *event) {
  delete static_cast<Clock::time_point *>(event);
  return JAGGED_CUDA_SUCCESS;
}

int recordEvent(void *event, void *) {
  *static_cast<Clock::time_point *>(event) = Clock::now();
  return JAGGED_CUDA_SUCCESS;
}

int getElapsedTime(float *milliseconds, void *start, void *end) {
  *milliseconds = std::chrono::duration<float, std::milli>(
                      *static_cast<Clock::time_point *>(end) -
                      *static_cast<Clock::time_point *>(start))
                      .count();
  return JAGGED_CUDA_SUCCESS;
}

constexpr jagged_cuda_driver_t kDriver = {
    .struct_size = sizeof(jagged_cuda_driver_t),
    .cuInit = succeed,
    .cuGetErrorString = getErrorString,
    .cuDeviceGet = getDevice,
    .cuDeviceGetName = getDeviceName,
    .cuDeviceGetAttribute = getDeviceAttribute,
    .cuDevicePrimaryCtxRetain = getHandle,
    .cuDevicePrimaryCtxRelease = succeed,
    .cuCtxPushCurrent = pushContext,
    .cuCtxPopCurrent = inContext<popContext>,
    .cuCtxSynchronize = inContext<succeed>,
    .cuModuleLoadDataEx = inContext<loadModule>,
    .cuModuleUnload = inContext<unloadModule>,
    .cuModuleGetFunction = inContext<getKernel>,
    .cuFuncSetAttribute = inContext<setKernelAttribute>,
    .cuLaunchKernel = inContext<launchKernel>,
    .cuMemPoolCreate = getHandle,
    .cuMemPoolDestroy = succeed,
    .cuMemPoolSetAttribute = succeed,
    .cuMemAllocFromPoolAsync = inContext<allocate>,
    .cuMemFreeAsync = inContext<deallocate>,
    .cuMemHostAlloc = inContext<allocateMapped>,
    .cuMemHostGetDevicePointer = inContext<getMappedAddress>,
    .cuMemFreeHost = inContext<deallocateMapped>,
    .cuMemcpyHtoDAsync = inContext<upload>,
    .cuMemcpyDtoHAsync = inContext<download>,
    .cuMemcpyDtoDAsync = inContext<copy>,
    .cuMemsetD8Async = inContext<fill>,
    .cuStreamSynchronize = inContext<succeed>,
    .cuStreamIsCapturing = inContext<getCaptureStatus>,
    .cuEventCreate = inContext<createEvent>,
    .cuEventDestroy = inContext<destroyEvent>,
    .cuEventRecord = inContext<recordEvent>,
    .cuEventElapsedTime = getElapsedTime,
    .cuTensorMapEncodeTiled = inContext<encodeTensorMap>,
};

} // namespace
} // namespace mlir::jagged::sim

const jagged_cuda_driver_t &mlir::jagged::getSimulatedCudaDriver() {
  return sim::kDriver;
}
