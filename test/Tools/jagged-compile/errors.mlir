// No failure touches the old library, or leaves a file behind.
// RUN: rm -rf %t && mkdir -p %t/folder.h && cd %t
// RUN: echo old > libf.so && cp %s input.mlir
// DEFINE: %{fails} = env TMPDIR=%t not jagged-compile input.mlir

// RUN: %{fails} --entry=f -o libf.so --linker=absent-linker 2> log
// CHECK: error: cannot find the linker 'absent-linker'
// RUN: %{fails} --entry=f -o libf.so --linker=false 2>> log
// CHECK: error: the linker '{{.*}}false' failed: exit status 1
// RUN: %{fails} --entry=f -o libf.so --linker=true 2>> log
// CHECK: error: the linker '{{.*}}true' wrote no library
// RUN: %{fails} --entry=f -o libf.so --header=folder.h 2>> log
// CHECK: error: 'folder.h': Is a directory
// RUN: %{fails} --entry=f -o libf.so --header=/dev/full 2>> log
// CHECK: error: '/dev/full': No space left on device
// RUN: %{fails} --entry=f -o libf.h 2>> log
// CHECK: error: 'libf.h' is given for two outputs
// RUN: %{fails} --entry=f -o input.mlir 2>> log
// CHECK: error: the output 'input.mlir' is the input file
// RUN: %{fails} --entry=f -o libf.so --chip=sm_80 2>> log
// CHECK: error: --chip=sm_80 needs --target=cuda
// RUN: %{fails} --entry=f -o libf.so --target=cuda --chip=sm_1 2>> log
// CHECK: error: unknown chip 'sm_1'
// RUN: %{fails} --entry=complex -o libf.so 2>> log
// CHECK: input.mlir:{{.*}} error: {{.*}}complex<f32>

// The header's rename fails after the library's: a folder has taken its place.
// RUN: printf '#!/bin/sh\nmkdir late.h && exec cc "$@"' > %t.sh && chmod +x %t.sh
// RUN: %{fails} --entry=f -o libf.so --header=late.h --linker=%t.sh 2>> log && rmdir late.h
// RUN: %{fails} --entry=f -o libnew.so --header=late.h --linker=%t.sh 2>> log && rmdir late.h
// CHECK-COUNT-2: error: '{{.*}}late.h': Is a directory
// RUN: FileCheck %s < log

// RUN: grep -x old libf.so
// RUN: ls -A | FileCheck %s --check-prefix=FILES --match-full-lines --implicit-check-not={{.}}
// FILES: folder.h
// FILES: input.mlir
// FILES: libf.so
// FILES: log

func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

func.func @complex(%x: tensor<?xcomplex<f32>>) -> tensor<?xcomplex<f32>> {
  return %x : tensor<?xcomplex<f32>>
}
