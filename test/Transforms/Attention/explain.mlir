// RUN: jagged-opt %s --split-input-file --jagged-explain -o /dev/null 2>&1 | FileCheck %s

// CHECK-LABEL: @dynamic_head kernel {{[0-9]+}}: ragged_m
//       CHECK: note: is not tiled as attention, because a head size is dynamic
!X = tensor<?x?xf32>
func.func @dynamic_head(%x: !X, %offsets: tensor<?xi64>) -> !X {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %width = tensor.dim %x, %c1 : !X
  %rows = jagged.partition %x by %offsets : !X, tensor<?xi64>
  %y = jagged.map_rows %b in %rows (%row = %x over %rows : !X) -> (over %rows [%width] : !X) {
    %n = tensor.dim %row, %c0 : !X
    %square = tensor.splat %zero[%n, %n] : !X
    %scores = linalg.contract indexing_maps = [affine_map<(i, j, k) -> (i, k)>,
        affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
        ins(%row, %row : !X, !X) outs(%square : !X) -> !X
    %zeros = tensor.splat %zero[%n, %width] : !X
    %out = linalg.matmul ins(%scores, %row : !X, !X) outs(%zeros : !X) -> !X
    jagged.yield %out : !X
  }
  return %y : !X
}

// -----

// CHECK-LABEL: @dynamic_pooling kernel {{[0-9]+}}: ragged_k
//       CHECK: note: is not tiled as attention, because a head size is dynamic
!X = tensor<?x?xf32>
!Q = tensor<?x8xf32>
!Y = tensor<8x?xf32>
func.func @dynamic_pooling(%x: !X, %offsets: tensor<?xi64>, %q: !Q) -> tensor<?x8x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %width = tensor.dim %x, %c1 : !X
  %rows = jagged.partition %x by %offsets : !X, tensor<?xi64>
  %y = jagged.map_rows %b in %rows (%row = %x over %rows : !X)
      -> (per_row [%width] : tensor<?x8x?xf32>) {
    %n = tensor.dim %row, %c0 : !X
    %start = tensor.splat %zero[%n] : !Q
    %scores = linalg.matmul ins(%row, %q : !X, !Q) outs(%start : !Q) -> !Q
    %weights = linalg.softmax dimension(0) ins(%scores : !Q) outs(%start : !Q) -> !Q
    %zeros = tensor.splat %zero[%width] : !Y
    %out = linalg.contract indexing_maps = [affine_map<(i, d, j) -> (j, i)>,
        affine_map<(i, d, j) -> (j, d)>, affine_map<(i, d, j) -> (i, d)>]
        ins(%weights, %row : !Q, !X) outs(%zeros : !Y) -> !Y
    jagged.yield %out : !Y
  }
  return %y : tensor<?x8x?xf32>
}
