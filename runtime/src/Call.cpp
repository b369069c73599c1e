// One call of a compiled function, and the functions of codegen_abi.h through
// which its code asks for memory and runs kernels.

#include "Call.h"

#include "Arguments.h"
#include "Error.h"
#include "ThreadPool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <exception>
#include <vector>

using namespace jagged::runtime;

namespace {

using FaultRecord = std::array<int64_t, JAGGED_FAULT_RECORD_WORDS>;

bool isAligned(const void *data, size_t alignment) {
  return std::bit_cast<uintptr_t>(data) % alignment == 0;
}

/// Throws unless `data` is what an allocator should return for `bytes`.
void checkAllocation(const void *data, size_t bytes) {
  if (!data)
    throw Error(JAGGED_OUT_OF_MEMORY, "the allocator could not provide ", bytes,
                " bytes");
  if (!isAligned(data, JAGGED_BUFFER_ALIGNMENT))
    throw Error(JAGGED_INVALID_ARGUMENT,
                "expected the allocator to return a multiple of ",
                JAGGED_BUFFER_ALIGNMENT, ", but got ", data);
}

/// Memory from the caller's allocator, or else from the device's.
class Buffer {
public:
  Buffer(std::shared_ptr<Device> owner, const jagged_call_options_t &options,
         size_t size)
      : device(std::move(owner)), allocator(options.allocator),
        stream(options.stream), bytes(std::max<size_t>(size, 1)) {
    if (!allocator.allocate) {
      data = device->allocate(stream, bytes);
      return;
    }
    data = allocator.allocate(allocator.context, bytes, stream);
    if (!isAligned(data, JAGGED_BUFFER_ALIGNMENT))
      release();
    checkAllocation(data, bytes);
  }
  Buffer(const Buffer &) = delete;
  ~Buffer() { release(); }

  void *get() const { return data; }

private:
  void release() {
    if (allocator.allocate)
      allocator.free(allocator.context, data, bytes, stream);
    else
      device->free(stream, data);
  }

  std::shared_ptr<Device> device;
  jagged_allocator_t allocator;
  jagged_stream_t stream;
  size_t bytes;
  void *data;
};

/// What a result's `manager_ctx` points to.
struct Result {
  Result(const std::shared_ptr<Device> &device,
         const jagged_call_options_t &options, int32_t index,
         const jagged_value_type_t &type, std::span<const int64_t> sizes,
         size_t bytes)
      : shape(sizes.begin(), sizes.end()), strides(sizes.size(), 1) {
    for (int axis = type.rank - 1; axis > 0; --axis)
      strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
    DLDataType element = {static_cast<uint8_t>(type.code),
                          static_cast<uint8_t>(type.bits), /*lanes=*/1};
    tensor.dl_tensor = {
        /*data=*/nullptr, device->dlpack, type.rank,        element,
        shape.data(),     strides.data(), /*byte_offset=*/0};
    void *&data = tensor.dl_tensor.data;
    if (auto [context, allocate] = options.result_allocator; allocate) {
      data = allocate(context, index, &tensor.dl_tensor);
      checkAllocation(data, bytes);
    } else {
      data = buffer.emplace(device, options, bytes).get();
    }
    tensor.manager_ctx = this;
    tensor.deleter = [](DLManagedTensor *self) {
      delete static_cast<Result *>(self->manager_ctx);
    };
  }

  std::optional<Buffer> buffer;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  DLManagedTensor tensor;
};

#define ADDRESS(function) reinterpret_cast<const void *>(&(function)),
const void *const kRuntimeFunctions[] = {JAGGED_RT_FUNCTIONS(ADDRESS)};
#undef ADDRESS

} // namespace

struct jagged_call {
  jagged_call(const jagged_function &function,
              const jagged_call_options_t &options,
              std::span<const DLTensor> arguments)
      : function(function), entry(function.entry), device(*function.device),
        options(options), arguments(arguments), results(entry.num_results) {
    argumentData.reserve(arguments.size());
    for (size_t index = 0; index < arguments.size(); ++index)
      argumentData.push_back(alignArgument(index));
  }

  /// Runs `action` for generated code, which no exception may cross. Returns
  /// whether the call is still sound.
  template <typename Action>
  bool attempt(const Action &action) noexcept {
    try {
      if (!failure)
        action();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }

  void *allocateTemporary(size_t bytes) {
    return temporaries.emplace_back(function.device, options, bytes).get();
  }

  /// The argument's data, or a copy that is as aligned as its reader assumes.
  void *alignArgument(size_t index) {
    const DLTensor &tensor = arguments[index];
    const jagged_value_type_t &type = entry.arguments[index];
    size_t bytes = *getByteSize({tensor.shape, size_t(type.rank)}, type.bits);
    if (bytes == 0)
      return allocateTemporary(0);
    void *data = static_cast<char *>(tensor.data) + tensor.byte_offset;
    size_t alignment = device.isGpu() ? JAGGED_BUFFER_ALIGNMENT : type.bits / 8;
    if (type.is_scalar || isAligned(data, alignment))
      return data;
    void *copy = allocateTemporary(bytes);
    device.copy(options.stream, copy, data, bytes);
    return copy;
  }

  void *allocateResult(int32_t index, const int64_t *sizes) {
    const jagged_value_type_t &type = entry.results[index];
    std::span<const int64_t> shape(sizes, type.rank);
    std::optional<size_t> bytes = getByteSize(shape, type.bits);
    if (!bytes)
      throw Error(JAGGED_CHECK_FAILED, "result ", index, " of @", entry.name,
                  " would have the invalid shape ", formatSizes(shape));
    results[index] = std::make_unique<Result>(function.device, options, index,
                                              type, shape, *bytes);
    return results[index]->tensor.dl_tensor.data;
  }

  int64_t *getFaultRecord() {
    if (!device.isGpu())
      return hostFault.data();
    if (!deviceFault) {
      deviceFault = allocateTemporary(sizeof(FaultRecord));
      device.zero(options.stream, deviceFault, sizeof(FaultRecord));
    }
    return static_cast<int64_t *>(deviceFault);
  }

  /// Waits for the kernels so far, and throws if one has recorded a fault.
  void checkFaultRecord() {
    if (deviceFault)
      device.download(options.stream, hostFault.data(), deviceFault,
                      sizeof(FaultRecord));
    if (int64_t site = hostFault[0])
      throw Error(JAGGED_CHECK_FAILED,
                  formatFault(entry.fault_messages[site - 1], &hostFault[1]));
  }

  /// Comes first, where generated code reads it.
  const void *const *runtimeFunctions = kRuntimeFunctions;
  const jagged_function &function;
  const jagged_entry_t &entry;
  Device &device;
  const jagged_call_options_t &options;
  std::span<const DLTensor> arguments;
  std::vector<void *> argumentData;
  std::vector<std::unique_ptr<Result>> results;
  std::deque<Buffer> temporaries;
  FaultRecord hostFault = {};
  void *deviceFault = nullptr;
  std::exception_ptr failure;
};

void jagged::runtime::callFunction(const jagged_function &function,
                                   const jagged_call_options_t &options,
                                   std::span<const DLTensor> arguments,
                                   std::span<DLManagedTensor *> results) {
  const jagged_entry_t &entry = function.entry;
  checkArguments(entry, function.device->dlpack, arguments);
  if (results.size() != static_cast<size_t>(entry.num_results))
    throw Error(JAGGED_INVALID_ARGUMENT, "expected room for ",
                entry.num_results, " results of @", entry.name, ", but got ",
                results.size());
  if (!options.allocator.allocate != !options.allocator.free)
    throw Error(JAGGED_INVALID_ARGUMENT,
                "expected an allocator with both allocate and free");
  if (std::optional<LateFault> fault = function.device->takeLateFault())
    throw Error(JAGGED_CHECK_FAILED, "an earlier call of @", fault->function,
                " failed: ", fault->message);

  jagged_call call(function, options, arguments);
  entry.run(&call);
  if (call.failure)
    std::rethrow_exception(call.failure);
  if (std::ranges::any_of(call.results, std::logical_not()))
    throw Error(JAGGED_INVALID_ARGUMENT, "@", entry.name,
                " returned without all its results");
  for (size_t index = 0; index < results.size(); ++index)
    results[index] = &call.results[index].release()->tensor;
}

void *jagged_rt_argument_data(jagged_call_t *call, int32_t index) {
  return call->argumentData[index];
}

const int64_t *jagged_rt_argument_shape(jagged_call_t *call, int32_t index) {
  static const int64_t noSizes = 0;
  const DLTensor &tensor = call->arguments[index];
  return tensor.ndim == 0 ? &noSizes : tensor.shape;
}

void jagged_rt_fail(jagged_call_t *call, const char *message, int64_t value0,
                    int64_t value1, int64_t value2, int64_t value3) {
  call->attempt([&] {
    int64_t values[] = {value0, value1, value2, value3};
    throw Error(JAGGED_CHECK_FAILED, formatFault(message, values));
  });
}

void *jagged_rt_allocate_result(jagged_call_t *call, int32_t index,
                                const int64_t *shape) {
  void *data = nullptr;
  call->attempt([&] { data = call->allocateResult(index, shape); });
  return data;
}

void *jagged_rt_allocate_workspace(jagged_call_t *call, int64_t bytes) {
  void *data = nullptr;
  call->attempt([&] {
    if (bytes < 0)
      throw Error(JAGGED_CHECK_FAILED, "an intermediate value of @",
                  call->entry.name, " has a negative or overflowing size");
    data = call->allocateTemporary(bytes);
  });
  return data;
}

int64_t *jagged_rt_fault_record(jagged_call_t *call) {
  int64_t *record = nullptr;
  call->attempt([&] { record = call->getFaultRecord(); });
  return record;
}

int64_t *jagged_rt_fault_mailbox(jagged_call_t *call) {
  return call->function.kernels->getMailbox();
}

int32_t jagged_rt_parallel_for(jagged_call_t *call, int64_t count,
                               jagged_task_body_t body, void *captures) {
  return !call->attempt([&] {
    const jagged_executor_t &executor = call->options.executor;
    if (!executor.parallel_for)
      parallelFor(count, body, captures);
    else if (count > 0)
      executor.parallel_for(executor.context, count, body, captures);
    call->checkFaultRecord();
  });
}

int32_t jagged_rt_launch(jagged_call_t *call, int32_t kernel, int64_t blocks,
                         int32_t threads, int32_t dynamic_shared_bytes,
                         void **parameters) {
  return !call->attempt([&] {
    if (blocks != 0)
      call->function.kernels->launch(call->options.stream, kernel, blocks,
                                     threads, dynamic_shared_bytes, parameters);
  });
}

int32_t jagged_rt_read(jagged_call_t *call, void *destination,
                       const void *source, int64_t bytes) {
  return !call->attempt([&] {
    call->checkFaultRecord();
    call->device.download(call->options.stream, destination, source, bytes);
  });
}

int64_t jagged_rt_multiprocessors(jagged_call_t *call) {
  return call->device.numMultiprocessors;
}

int32_t jagged_rt_tensor_map(jagged_call_t *call, void *map, const void *data,
                             int64_t pitch, int32_t rows) {
  return !call->attempt(
      [&] { call->function.kernels->encodeTensorMap(map, data, pitch, rows); });
}
