// DEFINE: %{run} = jagged-run %s --input='[1, 2, 4]' --input='[0, 2, 2, 3]'
// DEFINE: %{no-gpu} = env CUDA_VISIBLE_DEVICES=-1

// RUN: %{run} --target=cpu | FileCheck %s
// RUN: %{run} --target=cuda-sim | FileCheck %s
// RUN: %{no-gpu} %{run} 2>&1 | FileCheck %s --check-prefixes=DEFAULT,CHECK
// DEFAULT: note: using --target=cpu
// CHECK: 3xf32 = [3, 0, 4]

// RUN: rm -f %t.npy
// RUN: %{no-gpu} not %{run} --target=cuda --output=%t.npy 2>&1 | FileCheck %s --check-prefix=NO-GPU
// RUN: not test -e %t.npy
// NO-GPU: error: {{.*(CUDA|GPU)}}

// RUN: %{run} --target=cpu --benchmark | FileCheck %s --check-prefix=BENCHMARK
// RUN: %{run} --target=cuda-sim --benchmark | FileCheck %s --check-prefix=BENCHMARK
// BENCHMARK: best {{[0-9.]+}} ms, median {{[0-9.]+}} ms, {{[1-9][0-9]*}} bytes allocated

// RUN: jagged-run %s --emit=ptx | FileCheck %s --check-prefix=PTX -DCHIP=sm_90a
// RUN: jagged-run %s --emit=ptx --chip=sm_80 | FileCheck %s --check-prefix=PTX -DCHIP=sm_80
// RUN: env JAGGED_CUDA_CHIP=sm_86 jagged-run %s --emit=ptx | FileCheck %s --check-prefix=PTX -DCHIP=sm_86
// PTX: .target [[CHIP]]
// PTX: .entry
// RUN: not jagged-run %s --emit=ptx --chip=pentium 2>&1 | FileCheck %s --check-prefix=CHIP
// CHIP: error: {{.*}}pentium
// RUN: not jagged-run %s --emit=ptx --target=cpu 2>&1 | FileCheck %s --check-prefix=NO-PTX
// NO-PTX: error: the CPU has no PTX

// RUN: jagged-run %s --emit=llvm --target=cpu | FileCheck %s --check-prefix=HOST
// HOST: @jagged_entry_sum
// RUN: %{no-gpu} jagged-run %s --emit=llvm --target=cuda | FileCheck %s --check-prefix=DEVICE
// DEVICE: ptx_kernel

// What is printed is compiled with the same options as what is run.
// RUN: not jagged-run %s --emit=llvm --target=cpu --vector-bits=7 2>&1 | FileCheck %s --check-prefix=BITS
// BITS: error: {{.*}} but got 7

func.func @sum(%x: tensor<?xf32>, %offsets: tensor<?xi64>) -> tensor<?xf32> {
  %rows = jagged.partition %x by %offsets : tensor<?xf32>, tensor<?xi64>
  %y = jagged.reduce sum %x over %rows : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}
