// RUN: jagged-opt %s --split-input-file --verify-diagnostics --jagged-outline-cpu-kernels | FileCheck %s

// Two views of one buffer are one parameter, so `noalias` holds.
// CHECK-LABEL: func.func private @views.kernel0(
//  CHECK-SAME:   %[[FIRST:[^:]+]]: index, %[[LAST:[^:]+]]: index,
//  CHECK-SAME:   memref<f32> {llvm.noalias, llvm.readonly}
//  CHECK-SAME:   memref<f32> {llvm.noalias}
//   CHECK-NOT:   memref<f32> {
//       CHECK:   memref.alloca() {alignment = 64 : i64}
//       CHECK:   scf.for %{{.+}} = %[[FIRST]] to %[[LAST]]
//       CHECK:     arith.constant 2.0
// CHECK-LABEL: func.func @views(
//       CHECK:   %[[IS_EMPTY:.+]] = arith.cmpi eq, %arg1, %[[ZERO:.+]] : index
//       CHECK:   %[[COUNT:.+]] = arith.select %[[IS_EMPTY]], %[[ZERO]], %arg1
//       CHECK:   jagged_rt.parallel_for %[[COUNT]] tasks @views.kernel0(
func.func @views(%x: memref<?xf32>, %n: index) -> memref<?xf32>
    attributes {jagged_rt.entry = (tensor<?xf32>, index) -> tensor<?xf32>} {
  %two = arith.constant 2.0 : f32
  %y = memref.alloc(%n) : memref<?xf32>
  %same = memref.reinterpret_cast %y to offset: [0], sizes: [%n], strides: [1]
      : memref<?xf32> to memref<?xf32>
  scf.forall (%i) in (%n) {
    %slot = memref.alloca() : memref<f32>
    %a = memref.load %x[%i] : memref<?xf32>
    memref.store %a, %y[%i] : memref<?xf32>
    %b = memref.load %same[%i] : memref<?xf32>
    %c = arith.mulf %b, %two : f32
    memref.store %c, %slot[] : memref<f32>
  }
  return %y : memref<?xf32>
}

// CHECK-LABEL: func.func @not_an_entry(
//  CHECK-NEXT:   scf.forall
func.func @not_an_entry(%n: index) {
  scf.forall (%i) in (%n) {
  }
  return
}

// -----

func.func @dynamic(%n: index) attributes {jagged_rt.entry = (index) -> ()} {
  scf.forall (%i) in (%n) {
    // expected-error @+1 {{a kernel can allocate only a static size on the stack, but got 'memref.alloca' of 'memref<?xf32>'}}
    %buffer = memref.alloca(%n) : memref<?xf32>
  }
  return
}

// -----

func.func @heap(%n: index) attributes {jagged_rt.entry = (index) -> ()} {
  scf.forall (%i) in (%n) {
    // expected-error @+1 {{but got 'memref.alloc' of 'memref<4xf32>'}}
    %buffer = memref.alloc() : memref<4xf32>
  }
  return
}

// -----

func.func @two_axes(%n: index) attributes {jagged_rt.entry = (index) -> ()} {
  // expected-error @+1 {{expected a CPU kernel to be an 'scf.forall' without results}}
  scf.forall (%i, %j) in (%n, %n) {
  }
  return
}
