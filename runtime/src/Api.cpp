// The functions of runtime.h.

#include "Call.h"
#include "Device.h"
#include "Error.h"
#include "Requirements.h"

#include <algorithm>
#include <functional>

using namespace jagged::runtime;

/// Functions and results share the device, so that they may outlive the handle.
struct jagged_device {
  std::shared_ptr<Device> shared;
};

template <typename T>
static T &require(T *pointer, const char *name) {
  if (!pointer)
    throw Error(JAGGED_INVALID_ARGUMENT, "expected '", name,
                "' not to be null");
  return *pointer;
}

static Device &unwrap(jagged_device_t *device) {
  return *require(device, "device").shared;
}

static void requireBuffers(const void *destination, const void *source,
                           size_t bytes) {
  if (bytes != 0 && (!destination || !source))
    throw Error(JAGGED_INVALID_ARGUMENT, "cannot copy ", bytes,
                " bytes to or from null");
}

static jagged_call_options_t readOptions(const jagged_call_options_t *options) {
  if (!options)
    return jagged_default_call_options();
  if (options->struct_size < sizeof *options)
    throw Error(JAGGED_INVALID_ARGUMENT,
                "expected options from jagged_default_call_options(), but "
                "their struct_size is ",
                options->struct_size);
  std::span bytes(reinterpret_cast<const char *>(options),
                  options->struct_size);
  if (std::ranges::any_of(bytes.subspan(sizeof *options), std::identity()))
    throw Error(JAGGED_UNAVAILABLE, "the call sets options past the first ",
                sizeof *options,
                " bytes, which are all that this runtime knows; use a newer "
                "Jagged runtime");
  return *options;
}

static void reportLateFault(Device &device) {
  if (std::optional<LateFault> fault = device.takeLateFault())
    throw Error(JAGGED_CHECK_FAILED, fault->message);
}

jagged_status_t jagged_device_create_cpu(jagged_device_t **device) {
  return toStatus([&] {
    require(device, "device") = nullptr;
    *device = new jagged_device{createCpuDevice()};
  });
}

jagged_status_t jagged_device_create_cuda(const jagged_cuda_driver_t *driver,
                                          int32_t ordinal,
                                          jagged_device_t **device) {
  return toStatus([&] {
    require(device, "device") = nullptr;
    *device =
        new jagged_device{createCudaDevice(readCudaDriver(driver), ordinal)};
  });
}

void jagged_device_destroy(jagged_device_t *device) { delete device; }

const char *jagged_device_name(const jagged_device_t *device) {
  return device ? device->shared->name.c_str() : "";
}

int32_t jagged_device_compute_capability(const jagged_device_t *device) {
  return device ? device->shared->computeCapability : 0;
}

DLDevice jagged_device_dlpack(const jagged_device_t *device) {
  return device ? device->shared->dlpack : DLDevice{};
}

jagged_status_t jagged_device_allocate(jagged_device_t *device,
                                       jagged_stream_t stream, size_t bytes,
                                       void **data) {
  return toStatus([&] {
    require(data, "data") = nullptr;
    *data = unwrap(device).allocate(stream, std::max<size_t>(bytes, 1));
  });
}

void jagged_device_free(jagged_device_t *device, jagged_stream_t stream,
                        void *data) {
  if (data)
    device->shared->free(stream, data);
}

jagged_status_t jagged_device_upload(jagged_device_t *device,
                                     jagged_stream_t stream, void *destination,
                                     const void *source, size_t bytes) {
  return toStatus([&] {
    requireBuffers(destination, source, bytes);
    unwrap(device).upload(stream, destination, source, bytes);
  });
}

jagged_status_t jagged_device_download(jagged_device_t *device,
                                       jagged_stream_t stream,
                                       void *destination, const void *source,
                                       size_t bytes) {
  return toStatus([&] {
    requireBuffers(destination, source, bytes);
    unwrap(device).download(stream, destination, source, bytes);
    reportLateFault(unwrap(device));
  });
}

jagged_status_t jagged_device_copy(jagged_device_t *device,
                                   jagged_stream_t stream, void *destination,
                                   const void *source, size_t bytes) {
  return toStatus([&] {
    requireBuffers(destination, source, bytes);
    unwrap(device).copy(stream, destination, source, bytes);
  });
}

jagged_status_t jagged_device_synchronize(jagged_device_t *device,
                                          jagged_stream_t stream) {
  return toStatus([&] {
    unwrap(device).wait(stream);
    reportLateFault(unwrap(device));
  });
}

jagged_status_t jagged_device_time(jagged_device_t *device,
                                   jagged_stream_t stream,
                                   jagged_status_t (*work)(void *context),
                                   void *context, double *seconds) {
  return toStatus([&] {
    require(work, "work");
    require(seconds, "seconds") = 0;
    double measured = unwrap(device).measureSeconds(stream, [&] {
      if (jagged_status_t status = work(context))
        throw Error(status, jagged_last_error());
    });
    reportLateFault(unwrap(device));
    *seconds = measured;
  });
}

jagged_status_t jagged_function_load(jagged_device_t *device,
                                     const jagged_entry_t *entry,
                                     jagged_function_t **function) {
  return toStatus([&] {
    require(function, "function") = nullptr;
    checkRequirements(require(entry, "entry"), unwrap(device));
    *function = new jagged_function{*entry, device->shared,
                                    device->shared->load(*entry)};
  });
}

void jagged_function_destroy(jagged_function_t *function) { delete function; }

jagged_status_t jagged_function_call(jagged_function_t *function,
                                     const jagged_call_options_t *options,
                                     const DLTensor *arguments,
                                     size_t num_arguments,
                                     DLManagedTensor **results,
                                     size_t num_results) {
  return toStatus([&] {
    if (num_results != 0)
      std::fill_n(&require(results, "results"), num_results, nullptr);
    if (num_arguments != 0)
      require(arguments, "arguments");
    callFunction(require(function, "function"), readOptions(options),
                 {arguments, num_arguments}, {results, num_results});
  });
}
