// What differs between the CPU and a GPU. Failures throw `Error`.

#ifndef JAGGED_RUNTIME_DEVICE_H
#define JAGGED_RUNTIME_DEVICE_H

#include "jagged/codegen_abi.h"
#include "jagged/cuda_driver.h"
#include "jagged/runtime.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace jagged::runtime {

/// A check that failed in a kernel after its call had returned.
struct LateFault {
  std::string function;
  std::string message;
};

/// An entry's kernels, loaded on a GPU.
class Kernels {
public:
  virtual ~Kernels() = default;
  virtual void launch(jagged_stream_t stream, int32_t kernel, int64_t blocks,
                      int32_t threads, int32_t dynamicSharedBytes,
                      void **parameters) = 0;
  /// As `jagged_rt_tensor_map`.
  virtual void encodeTensorMap(void *map, const void *data, int64_t pitch,
                               int32_t rows) = 0;
  /// The device's address of the record that `takeLateFault` reads.
  virtual int64_t *getMailbox() = 0;
};

class Device {
public:
  virtual ~Device() = default;

  bool isGpu() const { return dlpack.device_type != kDLCPU; }

  /// `bytes` is at least 1.
  virtual void *allocate(jagged_stream_t stream, size_t bytes) = 0;
  virtual void free(jagged_stream_t stream, void *data) noexcept = 0;

  /// These two wait for the stream.
  virtual void upload(jagged_stream_t stream, void *destination,
                      const void *source, size_t bytes) = 0;
  virtual void download(jagged_stream_t stream, void *destination,
                        const void *source, size_t bytes) = 0;

  virtual void copy(jagged_stream_t stream, void *destination,
                    const void *source, size_t bytes) = 0;
  virtual void zero(jagged_stream_t stream, void *data, size_t bytes) = 0;
  virtual void wait(jagged_stream_t stream) = 0;
  virtual double measureSeconds(jagged_stream_t stream,
                                const std::function<void()> &work) = 0;

  /// Null on the CPU. The device must outlive the result.
  virtual std::unique_ptr<Kernels> load(const jagged_entry_t &entry) = 0;
  virtual std::optional<LateFault> takeLateFault() = 0;

  std::string name;
  int32_t computeCapability = 0;
  int32_t numMultiprocessors = 0;
  DLDevice dlpack = {kDLCPU, 0};
};

std::shared_ptr<Device> createCpuDevice();
std::shared_ptr<Device> createCudaDevice(const jagged_cuda_driver_t &driver,
                                         int32_t ordinal);

/// A checked copy of `driver`, or the functions of libcuda.so.1 if it is null.
jagged_cuda_driver_t readCudaDriver(const jagged_cuda_driver_t *driver);

} // namespace jagged::runtime

#endif // JAGGED_RUNTIME_DEVICE_H
