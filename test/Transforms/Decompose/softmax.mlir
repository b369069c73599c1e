// Upstream's softmax is decomposed only for tensors of floats.

// RUN: jagged-opt %s --jagged-decompose | FileCheck %s
// RUN: not jagged-opt %s --jagged-to-cpu=entry=integers 2>&1 | FileCheck %s --check-prefix=COMPILED
// RUN: not jagged-run %s --entry=integers --target=interp --input=[1] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=INTERPRETED

// CHECK-LABEL: @floats(
//   CHECK-NOT:   linalg.softmax
//       CHECK:   math.exp
func.func @floats(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.softmax dimension(0) ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @integers(
//  CHECK-NEXT:   linalg.softmax
//    COMPILED: error: 'linalg.softmax' op cannot be compiled
// INTERPRETED: error: 'linalg.softmax' op expected floats, but got 'tensor<?xi32>'
func.func @integers(%x: tensor<?xi32>) -> tensor<?xi32> {
  %y = linalg.softmax dimension(0) ins(%x : tensor<?xi32>) outs(%x : tensor<?xi32>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// CHECK-LABEL: @buffers(
//  CHECK-NEXT:   linalg.softmax
func.func @buffers(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.softmax dimension(0) ins(%x : memref<?xf32>) outs(%y : memref<?xf32>)
  return
}
