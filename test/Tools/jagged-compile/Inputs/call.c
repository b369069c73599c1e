// call LIBRARY SYMBOL...: opens every library, and then calls each function on
// the rows [[1, 2], [], [4]].

#include <jagged/runtime.h>

#include <dlfcn.h>
#include <stdio.h>

static int call_each(jagged_device_t *device, int argc, char **argv) {
  jagged_function_t *functions[argc];
  for (int i = 1; i + 1 < argc; i += 2) {
    void *library = dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL);
    if (!library)
      return puts(dlerror()), 1;
    if (jagged_function_load(device, dlsym(library, argv[i + 1]),
                             &functions[i]))
      return puts(jagged_last_error()), 1;
  }

  DLDevice cpu = {kDLCPU, 0};
  DLTensor arguments[] = {
      {(float[]){1, 2, 4}, cpu, 1, {kDLFloat, 32, 1}, (int64_t[]){3}},
      {(int64_t[]){0, 2, 2, 3}, cpu, 1, {kDLInt, 64, 1}, (int64_t[]){4}}};
  for (int i = 1; i + 1 < argc; i += 2) {
    DLManagedTensor *result;
    if (jagged_function_call(functions[i], NULL, arguments, 2, &result, 1))
      return puts(jagged_last_error()), 1;
    const float *y = result->dl_tensor.data;
    printf("[%.3g, %.3g, %.3g]\n", y[0], y[1], y[2]);
    result->deleter(result);
    jagged_function_destroy(functions[i]);
  }
  return 0;
}

int main(int argc, char **argv) {
  jagged_device_t *device;
  if (jagged_device_create_cpu(&device))
    return 1;
  int status = call_each(device, argc, argv);
  jagged_device_destroy(device);
  return status;
}
