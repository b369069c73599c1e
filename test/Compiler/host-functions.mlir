// The pipelines leave the rest of a host compiler's module as it is.

// RUN: jagged-opt %s --jagged-to-cpu | FileCheck %s --implicit-check-not=jagged_entry_host
// RUN: jagged-opt %s --jagged-to-nvvm | FileCheck %s --implicit-check-not=jagged_entry_host

//      CHECK: func.func @host(
// CHECK-NEXT:   arith.negf
// CHECK-NEXT:   linalg.softmax
// CHECK-NEXT:   call @unknown
func.func @host(%x: tensor<?xf32>) -> tensor<?xf32> {
  %unused = arith.negf %x : tensor<?xf32>
  %y = linalg.softmax dimension(0) ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  %z = call @unknown(%y) : (tensor<?xf32>) -> tensor<?xf32>
  return %z : tensor<?xf32>
}

func.func private @unknown(tensor<?xf32>) -> tensor<?xf32>

// CHECK-LABEL: func.func private @pool(
//  CHECK-NEXT:   jagged.dense_bmm
//  CHECK-NEXT:   jagged.jagged_bmm
func.func private @pool(%x: tensor<?x8xf32>, %q: tensor<?x8x4xf32>, %rows: !jagged.partition) -> tensor<?x4x8xf32> {
  %s = jagged.dense_bmm %x, %q over %rows : tensor<?x8xf32>, tensor<?x8x4xf32> -> tensor<?x4xf32>
  %y = jagged.jagged_bmm %s, %x over %rows : tensor<?x4xf32>, tensor<?x8xf32> -> tensor<?x4x8xf32>
  return %y : tensor<?x4x8xf32>
}

// CHECK: @jagged_entry_sums(
func.func @sums(%x: tensor<?xf32>, %offsets: tensor<?xi64>) -> tensor<?xf32> {
  %rows = jagged.partition %x by %offsets : tensor<?xf32>, tensor<?xi64>
  %y = jagged.reduce sum %x over %rows : tensor<?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}
